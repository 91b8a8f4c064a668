"""Parallel work through joblib, and the thread settings of the numerical libraries.

joblib is imported inside functions because it loads NumPy, which `--help` does not need.
"""

import atexit
import gc
import os
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from importlib import import_module
from multiprocessing import parent_process, resource_tracker
from typing import Any, TypeVar

from fastebm_neuro.exceptions import UsageError, format_option
from fastebm_neuro.utils.progress import track_progress

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_DEFAULT_JOBS = 8


def map_parallel(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    n_jobs: int | None,
    *,
    use_processes: bool = False,
) -> list[Result]:
    """Return `function(item)` for each item, in order, under a progress bar named `description`.

    Set `use_processes` if `function` holds the GIL. Otherwise it runs in threads.
    """
    if n_jobs == 1 or len(items) < 2:
        return [function(item) for item in track_progress(items, description)]
    from joblib import delayed

    if use_processes:
        list(_spawn_workers(lambda: None, n_jobs))
    parallel = _create_parallel(n_jobs, use_processes)
    results = parallel(delayed(function)(item) for item in items)
    return list(track_progress(results, description, len(items)))


@contextmanager
def map_in_background(
    function: Callable[[Item], Result], items: Sequence[Item], description: str, n_jobs: int | None
) -> Iterator[Iterator[Result]]:
    """Start `function` on `items` in the worker processes, and yield an iterator of the results.

    Exhaust it within the context, and leave `items` unchanged until then. An error in the context
    cancels the remaining work. With one job, each result is computed when it is requested.
    """
    from joblib import delayed

    # loky prints a KeyError if it is cancelled with more pending tasks than its queue holds, which
    # is two per worker. One per worker leaves room for a second map.
    parallel = _create_parallel(n_jobs, use_processes=True, pre_dispatch="n_jobs", batch_size=1)
    tasks = [delayed(function)(item) for item in items]
    results = parallel(tasks) if n_jobs == 1 else _dispatch_to_workers(parallel, tasks)

    def track_results() -> Iterator[Result]:  # a generator, so that the bar starts on first use
        yield from track_progress(results, description, len(items))

    try:
        yield track_results()
    except BaseException as error:
        results.throw(error)  # joblib cancels the tasks and raises it again


def start_workers(module_names: Sequence[str], n_jobs: int | None) -> None:
    """Start the processes of `map_parallel`, which import `module_names` in the background."""
    if n_jobs != 1:
        results = _spawn_workers(partial(_preload_modules, module_names), n_jobs)
        # joblib aborts the tasks of a generator that is not consumed.
        ThreadPoolExecutor(1).submit(list, results)


def check_n_jobs(n_jobs: int | None) -> None:
    """Accept joblib's convention (-1 is every core, -2 all but one), and None for the default."""
    if n_jobs == 0:
        raise UsageError(
            f"{format_option('n_jobs')} takes a positive number of cores, or -1 for all of them, "
            "not 0."
        )


def _create_parallel(n_jobs: int | None, use_processes: bool, **options: Any) -> Any:
    from joblib import Parallel, cpu_count

    check_n_jobs(n_jobs)
    return Parallel(
        n_jobs or min(cpu_count(), MAX_DEFAULT_JOBS),
        prefer="processes" if use_processes else "threads",
        return_as="generator",
        **options,
    )


def _spawn_workers(task: Callable[[], None], n_jobs: int | None) -> Iterator[None]:
    """Start any missing worker processes with one `task` each, and return the pending results."""
    from joblib import delayed, effective_n_jobs

    parallel = _create_parallel(n_jobs, use_processes=True)
    return _dispatch_to_workers(parallel, [delayed(task)()] * effective_n_jobs(parallel.n_jobs))


def _dispatch_to_workers(parallel: Any, tasks: list[Any]) -> Generator[Any, None, None]:
    """Return `parallel(tasks)`, which spawns any missing worker processes.

    Ctrl-C signals the whole process group, and each worker would print a traceback. They are
    therefore spawned from a thread that blocks SIGINT, whose signal mask they inherit.
    """

    def dispatch_tasks() -> Generator[Any, None, None]:
        if hasattr(signal, "pthread_sigmask"):
            # joblib's and Python's resource trackers start first, because that unblocks SIGINT.
            with parallel:
                resource_tracker.ensure_running()
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        return parallel(tasks)

    with ThreadPoolExecutor(1) as executor:
        return executor.submit(dispatch_tasks).result()


def _preload_modules(module_names: Sequence[str]) -> None:
    if parent_process():  # with a single core, joblib runs its tasks in the caller's process
        configure_process()
        for name in module_names:
            import_module(name)
        gc.freeze()


@contextmanager
def use_dask_cluster(scheduler: str | None) -> Iterator[None]:
    """Run `map_parallel` on the workers of the Dask scheduler at this address, if there is one."""
    if not scheduler:
        yield
        return
    from joblib import parallel_config

    option = format_option("scheduler")
    try:
        from distributed import Client

        client = Client(scheduler)
    except ImportError:
        raise UsageError(f'{option} needs Dask. In a clone: pip install ".[dask]"') from None
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot reach the scheduler ({error}). Check {option}.") from None
    with client, parallel_config("dask"):
        yield


def configure_process() -> None:
    """Set the thread and garbage collection limits of a process of ours, before NumPy loads."""
    # The matrices are too small to gain from BLAS threads, which occupy cores while they wait.
    if not any(name.endswith("_NUM_THREADS") for name in os.environ):
        os.environ["OMP_NUM_THREADS"] = "1"
        os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    # Garbage collection of the libraries' objects would take a tenth of a short run.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    retain_freed_memory()


@cache
def retain_freed_memory() -> None:
    """Make glibc reuse large freed arrays, whose page faults would take a sixth of an iteration.

    Freeing a block raises its thresholds to that block's size, up to 32 MB: see mallopt(3).
    They never fall again, so once in a process is enough.
    """
    bytes(30_000_000)


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Use one BLAS thread within the context, which is faster for many small matrix products."""
    return _get_threadpool_controller().limit(limits=1)


@cache
def _get_threadpool_controller() -> Any:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
