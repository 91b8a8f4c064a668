"""The generalised Mallows event-based model, with one order per person (Young et al. 2015, 3.2).

A person's order is represented by its Lehmer code: at each position, the number of later events
that precede this one in the central order. The codes are independent, with P(s) ~ exp(-theta s).

In the kernels, `orders`, its inverse `positions`, and `codes` have shape (n_scans, n_events), and
are updated in place with `stages` (n_scans,).
"""

import numpy as np

from fastebm_neuro.models.jit import compile_kernel

THETA_GRID = np.geomspace(0.02, 8, 64)


def compute_log_normalizers(theta: np.ndarray, n_events: int) -> np.ndarray:
    """Return log psi at each position but the last. `theta` broadcasts to (..., n_events - 1)."""
    return np.log(np.expm1(-np.arange(n_events, 1, -1) * theta) / np.expm1(-theta))


def compute_mean_codes(theta: np.ndarray) -> np.ndarray:
    """Return the expected number of skipped events by position, shape (..., n_events - 1)."""
    n_left = np.arange(theta.shape[-1] + 1, 1, -1)
    return 1 / np.expm1(theta) + n_left * np.exp(-n_left * theta) / np.expm1(-n_left * theta)


def sample_mallows(
    log_ratios: np.ndarray,
    log_priors: np.ndarray,
    initial_order: np.ndarray,
    initial_theta: float,
    n_sweeps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Gibbs-sample the central order (n_sweeps, n_events) and theta (n_sweeps, n_events - 1).

    `log_priors` is each scan's prior over stages, shape (n_scans, n_events + 1). Theta has the
    conjugate prior with nu = 1 and r = 1, on THETA_GRID.
    """
    n_scans, n_events = log_ratios.shape
    log_ratios = np.ascontiguousarray(log_ratios)
    central_order = initial_order.astype(np.int64)
    thetas = np.full(n_events - 1, initial_theta)
    orders = np.tile(central_order, (n_scans, 1))
    positions = np.argsort(orders, axis=1)
    codes = np.zeros((n_scans, n_events), np.int64)
    stages = np.zeros(n_scans, np.int64)
    people = (orders, positions, codes, stages)
    grid = THETA_GRID[:, None]
    log_normalizers = compute_log_normalizers(grid, n_events)
    order_trace = np.empty((n_sweeps, n_events), int)
    theta_trace = np.empty((n_sweeps, n_events - 1))
    for sweep in range(n_sweeps):
        _update_people(log_ratios, log_priors, central_order, thetas, *people, sweep > 0, rng)
        _update_central_order(log_ratios, central_order, thetas, *people, rng)
        # Positions beyond a person's stage are uninformative, and are redrawn in the next sweep.
        has_occurred = np.arange(n_events - 1) < stages[:, None]
        code_sums = 1 + codes[:, :-1].sum(0, where=has_occurred)
        counts = 1 + has_occurred.sum(0)
        log_posterior = np.log(grid) - grid * code_sums - counts * log_normalizers
        if sweep >= n_sweeps // 20:  # earlier, people's orders are still near their initial value
            thetas = THETA_GRID[(log_posterior + rng.gumbel(size=log_posterior.shape)).argmax(0)]
        order_trace[sweep] = central_order
        theta_trace[sweep] = thetas
    return order_trace, theta_trace


@compile_kernel
def _update_people(
    log_ratios: np.ndarray,
    log_priors: np.ndarray,
    central_order: np.ndarray,
    thetas: np.ndarray,
    orders: np.ndarray,
    positions: np.ndarray,
    codes: np.ndarray,
    stages: np.ndarray,
    has_stages: bool,
    rng: np.random.Generator,
) -> None:
    """For each person, redraw the future events, propose adjacent swaps, and draw the stage."""
    n_events = len(central_order)
    weights = np.empty(n_events + 1)  # by stage; logarithms until they are exponentiated below
    for scan in range(len(log_ratios)):
        log_ratio = log_ratios[scan]
        order = orders[scan]
        code = codes[scan]
        stage = stages[scan]
        if has_stages:
            _draw_future_events(central_order, thetas, order, positions[scan], code, stage, rng)
            _propose_adjacent_swaps(log_ratio, thetas, order, code, stage, rng)
        max_log_weight = log_priors[scan, 0]
        weights[0] = max_log_weight
        for position in range(n_events):
            positions[scan, order[position]] = position
            weights[position + 1] = weights[position] + log_ratio[order[position]]
            weights[position + 1] += log_priors[scan, position + 1] - log_priors[scan, position]
            max_log_weight = max(max_log_weight, weights[position + 1])
        for index in range(n_events + 1):
            is_relevant = weights[index] > max_log_weight - 40
            weights[index] = np.exp(weights[index] - max_log_weight) if is_relevant else 0.0
        stages[scan] = draw_categorical(weights, n_events + 1, rng)


@compile_kernel
def _draw_future_events(
    central_order: np.ndarray,
    thetas: np.ndarray,
    order: np.ndarray,
    event_positions: np.ndarray,
    code: np.ndarray,
    stage: int,
    rng: np.random.Generator,
) -> None:
    """Redraw one person's `order[stage:]` and its codes from the prior."""
    n_events = len(central_order)
    position = stage
    for event in central_order:
        if event_positions[event] >= stage:
            order[position] = event
            position += 1
    for position in range(stage, n_events - 1):
        # A geometric variate modulo m has the geometric distribution truncated at m.
        n_skipped = int(rng.standard_exponential() / thetas[position]) % (n_events - position)
        code[position] = n_skipped
        event = order[position + n_skipped]
        for later in range(position + n_skipped, position, -1):
            order[later] = order[later - 1]
        order[position] = event


@compile_kernel
def _propose_adjacent_swaps(
    log_ratio: np.ndarray,
    thetas: np.ndarray,
    order: np.ndarray,
    code: np.ndarray,
    stage: int,
    rng: np.random.Generator,
) -> None:
    """Run one Metropolis step on each adjacent pair of one person's `order`."""
    n_events = len(order)
    for position in range(n_events - 1):
        left = code[position]
        right = code[position + 1]
        new_left = right + 1 if left <= right else right
        new_right = left if left <= right else left - 1
        cost = thetas[position] * (new_left - left)
        cost += thetas[min(position + 1, n_events - 2)] * (new_right - right)
        if position + 1 == stage:
            cost += log_ratio[order[position]] - log_ratio[order[position + 1]]
        if cost < rng.standard_exponential():
            code[position] = new_left
            code[position + 1] = new_right
            order[position], order[position + 1] = order[position + 1], order[position]


@compile_kernel
def _update_central_order(
    log_ratios: np.ndarray,
    central_order: np.ndarray,
    thetas: np.ndarray,
    orders: np.ndarray,
    positions: np.ndarray,
    codes: np.ndarray,
    stages: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Propose adjacent swaps in the central order, marginalising over each person's own swap.

    With fixed individual orders, people who are uninformative about a pair would block its swap.
    """
    decay = np.exp(-thetas)
    n_scans = len(log_ratios)
    prior_ratios = np.empty(n_scans)
    likelihood_ratios = np.empty(n_scans)
    for position in range(len(central_order) - 1):
        event_a = central_order[position]
        event_b = central_order[position + 1]
        gain = 0.0
        for scan in range(n_scans):
            position_a = positions[scan, event_a]
            position_b = positions[scan, event_b]
            stage = stages[scan]
            prior_ratio = decay[position_a] if position_a < position_b else 1 / decay[position_b]
            ratio = 1.0
            if (position_a < stage) != (position_b < stage):
                difference = log_ratios[scan, event_b] - log_ratios[scan, event_a]
                ratio = np.exp(difference if position_a < stage else -difference)
                gain += np.log((prior_ratio + ratio) / (1 + prior_ratio * ratio))
            prior_ratios[scan] = prior_ratio
            likelihood_ratios[scan] = ratio
        central_swaps = gain > rng.logistic()
        if central_swaps:
            central_order[position] = event_b
            central_order[position + 1] = event_a
        for scan in range(n_scans):
            prior_ratio = 1 / prior_ratios[scan] if central_swaps else prior_ratios[scan]
            odds = likelihood_ratios[scan] * prior_ratio
            person_swaps = rng.random() * (1 + odds) < odds
            position_a = positions[scan, event_a]
            position_b = positions[scan, event_b]
            if person_swaps != central_swaps:
                codes[scan, min(position_a, position_b)] += 1 if position_a < position_b else -1
            if person_swaps:
                orders[scan, position_a] = event_b
                orders[scan, position_b] = event_a
                positions[scan, event_a] = position_b
                positions[scan, event_b] = position_a


@compile_kernel
def draw_categorical(weights: np.ndarray, n_categories: int, rng: np.random.Generator) -> int:
    """Draw an index below `n_categories`, with probability proportional to its weight."""
    total = 0.0
    for index in range(n_categories):
        total += weights[index]
    remainder = total * rng.random()
    for index in range(n_categories - 1):
        remainder -= weights[index]
        if remainder < 0:
            return index
    return n_categories - 1
