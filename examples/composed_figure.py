# %% [markdown]
# # From a download to a composed figure
#
# Run this file, or open it as a notebook with Jupytext or VS Code. The data are invented. To use
# ADNI's, put its tables in `downloads/` and remove the line that writes them.

# %%
import matplotlib.pyplot as plt

import fastebm_neuro as fe

fe.simulate.write_adni_export("downloads")

# %% [markdown]
# Select the cohort by the FastEBM paper's rule, and add two subcortical structures.

# %%
settings = fe.Settings(subcortical=["amygdala", "hippocampus"])
cohort = fe.select_cohort(fe.read_scans("downloads", settings), settings)
print(cohort.flow())

# %% [markdown]
# Fit the model. On a cell's last line, a model displays its first events, and a figure its image.

# %%
model = fe.fit(cohort)
model

# %%
fe.plot_cumulative(model, [8, 32])

# %% [markdown]
# Every plot takes an axes or a subfigure, so panels can be composed at a journal's width.

# %%
plt.rcParams.update({"font.size": 7, "axes.spines.top": False, "axes.spines.right": False})
figure = plt.figure(figsize=(180 / 25.4, 6.5), layout="constrained")
top, bottom = figure.subfigures(2, height_ratios=[1.1, 1])
left, right = bottom.subplots(1, 2)
fe.plot_cumulative(model, [4, 16, 48], ax=top)
fe.plot_ranks(model, ax=left)
fe.plot_stages(model, ax=right)
for letter, ax in zip("abc", [top.axes[0], left, right], strict=True):
    ax.set_title(letter, loc="left", weight="bold", size=9)
fe.save_figure(figure, "figure1.pdf", "figure1.png")
