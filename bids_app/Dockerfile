# From the top of a clone: docker build -f bids_app/Dockerfile -t fastebm-neuro .
FROM python:3.11-slim

# Apptainer binds the host's home directory, whose packages must not shadow the image's.
# No cache path is set, because /tmp may be shared with other users.
ENV PYTHONNOUSERSITE=1

COPY pyproject.toml README.md LICENSE /source/
COPY atlases /source/atlases
COPY fastebm_neuro /source/fastebm_neuro
RUN pip install --no-cache-dir /source && rm -r /source

# Fills numba's cache, which a container can use on the same kind of processor.
RUN python -c "import fastebm_neuro as fe; c = fe.simulate.tau_cohort(); fe.fit(c.values, c.is_control).scans"

# No USER: Boutiques passes none by default, and a fixed one could not write the output.
ENTRYPOINT ["fastebm-neuro"]
