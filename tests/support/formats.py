"""One invented cohort, written as each tool writes it.

The layouts follow PETPrep 0.0.10 (interfaces/tacs.py, utils/segmentation.py) and Clinica 0.12
(pet_surface_utils.py). Raw uptake is SUVR times a factor that differs for each person.
"""

import json
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd

from fastebm_neuro.atlas import desikan

LABEL_IDS = desikan.load_regions()["id"].to_dict() | {
    "Left-Cerebellum-Cortex": 8,
    "Right-Cerebellum-Cortex": 47,
}
# By volume the two sides average to 1, and unweighted they do not.
CEREBELLUM = {"Left-Cerebellum-Cortex": (0.875, 300), "Right-Cerebellum-Cortex": (1.375, 100)}


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(sep="\t", index=False, na_rep="n/a")
    path.write_text(json.dumps(content) if isinstance(content, dict) else content)


def create_participant_table(cohort):
    table = cohort.people[["diagnosis", "age", "sex"]].round(1)
    return table.assign(participant_id=[f"sub-{row:03d}" for row in table.index]).iloc[:, ::-1]


def iterate_scans(cohort):
    """Yield each participant's id, SUVR, raw uptake with the cerebellum, and volumes."""
    for row, person in create_participant_table(cohort)["participant_id"].items():
        suvr = cohort.values.loc[row].round(3)
        uptake = pd.Series(
            suvr.to_dict() | {name: value for name, (value, _) in CEREBELLUM.items()}
        )
        volumes = pd.Series({name: CEREBELLUM.get(name, (0, 8))[1] for name in uptake.index})
        yield person, suvr, uptake * 2.0 ** (8 + row % 5), volumes


def create_tacs_table(uptake, start=4800):
    """Return two frames whose mean is `uptake` only if weighted by duration; `start` is in s."""
    table = pd.DataFrame(np.add.outer([96, -32], uptake.to_numpy()), columns=uptake.index)
    table.insert(0, "frame_start", [start, start + 300])
    table.insert(1, "frame_end", [start + 300, start + 1200])
    return table


def write_petprep(root, cohort, entities="_trc-18FAV1451", seg="gtm"):
    derivative = root / "derivatives/petprep"
    people = create_participant_table(cohort)
    write_file(root / "participants.tsv", people[["participant_id", "sex"]].assign(age=50))
    visits = people[["diagnosis", "age"]].assign(session_id="ses-01")
    for row, (person, _, uptake, volumes) in enumerate(iterate_scans(cohort)):
        write_file(root / f"{person}/{person}_sessions.tsv", visits[row : row + 1])
        name = f"{person}/ses-01/pet/{person}_ses-01{entities}_desc-preproc_seg-{seg}_tacs.tsv"
        write_file(derivative / name, create_tacs_table(uptake))
        morph = {
            "index": volumes.index.map(LABEL_IDS),
            "name": volumes.index,
            "volume-mm3": volumes,
        }
        write_file(derivative / f"{person}/anat/{person}_seg-{seg}_morph.tsv", pd.DataFrame(morph))
    return derivative


def write_petsurfer(root, cohort, directory="gtmpvc.output"):
    write_file(root / "people.tsv", create_participant_table(cohort))
    for person, _, uptake, volumes in iterate_scans(cohort):
        lines = [
            f"{row:3d} {LABEL_IDS[name]:4d} {name:31s} cortex "
            f"{volumes[name]:6d} 174.083 {value} 0.12\n"
            for row, (name, value) in enumerate(uptake.items(), 1)
        ]
        write_file(root / person.removeprefix("sub-") / directory / "gtm.stats.dat", "".join(lines))
    return root


def write_petsurfer_bids(root, cohort):
    """Each SUVR table comes with another kinetic model's table, and maps on full fsaverage."""
    write_file(root / "participants.tsv", create_participant_table(cohort))
    derivative = root / "derivatives/petsurfer"
    for person, suvr, *_ in iterate_scans(cohort):
        stem = derivative / f"{person}/ses-01/pet/{person}_ses-01_trc-18FAV1451"
        table = pd.DataFrame({"ROI": suvr.index, "SUVR": suvr})
        write_file(Path(f"{stem}_model-SUVR_kinpar.tsv"), table)
        write_file(
            Path(f"{stem}_model-MRTM2_kinpar.tsv"), pd.DataFrame({"ROI": suvr.index, "BPND": 1.0})
        )
        for side in "LR":
            write_file(
                Path(f"{stem}_hemi-{side}_space-fsaverage_model-SUVR_mimap.func.gii"), "unread"
            )
    return derivative


def write_freesurfer_subject(directory, thickness, parcellation="aparc"):
    """`thickness` is indexed by ctx-?h-LABEL. A region's volume is 1000 times its thickness."""
    header = "# ColHeaders StructName NumVert SurfArea GrayVol ThickAvg ThickStd\n"
    for side in ("lh", "rh"):
        lines = [
            f"{name[7:]:40s} 1200 800 {1000 * value:.0f} {value} 0.4\n"
            for name, value in thickness.filter(like=f"-{side}-").items()
        ]
        write_file(directory / f"stats/{side}.{parcellation}.stats", header + "".join(lines))
        write_file(directory / f"stats/{side}.curv.stats", "Raw curvature: 0.1\n")
        for name in ("surf/{}.w-g.pct.mgh", "surf/{}.curv.fsaverage5.mgh", "mri/{}.ribbon.mgz"):
            write_file(directory / name.format(side), "unread")
    write_file(
        directory / "stats/aseg.stats",
        "# ColHeaders  Index SegId NVoxels Volume_mm3 StructName normMean\n"
        "1 17 4000 4100.5 Left-Hippocampus 70\n2 53 4200 4300.5 Right-Hippocampus 71\n",
    )
    write_file(directory / "mri/aparc+aseg.mgz", "unread")


def write_segstats(root, cohort):
    write_file(root / "people.tsv", create_participant_table(cohort))
    header = "# Title Segmentation Statistics\n# ColHeaders  Index SegId NVoxels Volume_mm3 "
    for person, _, uptake, volumes in iterate_scans(cohort):
        lines = [
            f"{row:3d} {LABEL_IDS[name]:4d} {volumes[name]} {volumes[name]}.0 "
            f"Seg{LABEL_IDS[name]:04d} {value} 1\n"
            for row, (name, value) in enumerate(uptake.items(), 1)
        ]
        write_file(root / f"{person}.txt", header + "StructName Mean StdDev\n" + "".join(lines))
    return root


def write_clinica(root, cohort, reference="cerebellumPons2"):
    baseline = create_participant_table(cohort).rename(
        columns={"age": "age_bl", "diagnosis": "diagnosis_sc"}
    )
    write_file(root / "participants.tsv", baseline)
    for person, suvr, *_ in iterate_scans(cohort):
        names = suvr.index.str.replace(r"ctx-(.h)-(.*)", r"\2_\1", regex=True)
        table = pd.DataFrame({"index": range(len(suvr)), "label_name": names, "mean_scalar": suvr})
        directory = root / f"subjects/{person}/ses-M000/pet/surface/atlas_statistics"
        for space, rows in [("desikan", table), ("destrieux", table.assign(label_name="G_lh"))]:
            name = f"{person}_ses-M000_trc-18FAV1451_pet_space-{space}_pvc-iy_suvr-{reference}"
            write_file(directory / f"{name}_statistics.tsv", rows)
    return root


def write_dseg_tables(root, cohort):
    write_file(root / "participants.tsv", create_participant_table(cohort))
    for person, suvr, *_ in iterate_scans(cohort):
        table = pd.DataFrame({"index": suvr.index.map(LABEL_IDS), "name": suvr.index, "suvr": suvr})
        write_file(root / f"{person}/anat/{person}_seg-DK_desc-suvr_dseg.tsv", table)
    return root


def write_images(root, cohort):
    """The labels are stored with the first axis reversed, as FreeSurfer's are."""
    write_file(root / "participants.tsv", create_participant_table(cohort))
    flipped_affine = np.diag([-1.0, 1, 1, 1])
    flipped_affine[0, 3] = 9
    for person, _, uptake, volumes in iterate_scans(cohort):
        labels = np.zeros(1000, np.int16)
        pet = np.zeros((1000, 2), np.float32)
        labels[: volumes.sum()] = uptake.index.map(LABEL_IDS).repeat(volumes)
        pet[: volumes.sum()] = (
            create_tacs_table(uptake).iloc[:, 2:].T.to_numpy().repeat(volumes, axis=0)
        )
        stem = root / person / "pet" / f"{person}_trc-AV1451_pet"
        write_file(
            stem.with_suffix(".json"), {"FrameTimesStart": [0, 300], "FrameDuration": [300, 900]}
        )
        nibabel.Nifti1Image(pet.reshape(10, 10, 10, 2), np.eye(4)).to_filename(f"{stem}.nii.gz")
        (root / person / "anat").mkdir()
        nibabel.Nifti1Image(labels.reshape(10, 10, 10)[::-1], flipped_affine).to_filename(
            root / person / "anat" / f"{person}_desc-aparcaseg_dseg.nii.gz"
        )
    return root


def _create_wide_table(cohort, format_header, id_header):
    values = cohort.values.round(3).rename(columns=lambda name: format_header(*name.split("-")[1:]))
    return pd.concat(
        [create_participant_table(cohort)["participant_id"].rename(id_header), values], axis=1
    )


def write_aparcstats(root, cohort):
    write_file(root / "people.tsv", create_participant_table(cohort))
    for side in ("lh", "rh"):
        id_header = f"{side}.aparc.thickness"
        table = _create_wide_table(cohort, lambda side, region: f"{side}_{region}", id_header)
        write_file(root / f"{side}.txt", table.filter(regex=f"^{side}"))
    write_file(
        root / "aseg.txt", table[[id_header]].set_axis(["Measure:volume"], axis=1).assign(Lthal=7e3)
    )
    return root


def write_asegstats(root, cohort):
    write_file(root / "people.tsv", create_participant_table(cohort))
    rows = {f"{person}_ses-1": uptake for person, _, uptake, _ in iterate_scans(cohort)}
    table = pd.DataFrame(rows).T.rename_axis("Measure:mean").reset_index()
    # It has no volumes, so the sides count equally.
    table["Right-Cerebellum-Cortex"] = table["Left-Cerebellum-Cortex"] / 0.875 * 1.125
    write_file(root / "uptake.txt", table)
    return root


def write_enigma(root, cohort):
    write_file(
        root / "Covariates.csv",
        create_participant_table(cohort).set_axis(["SubjID", "Sex", "Age", "Dx"], axis=1),
    )
    write_file(
        root / "Cortical.csv",
        _create_wide_table(cohort, lambda side, region: f"{side[0].upper()}_{region}", "SubjID"),
    )
    return root


def write_nacc(root, cohort):
    write_file(
        root / "uds.csv",
        create_participant_table(cohort).rename(columns={"participant_id": "NACCID"}),
    )
    table = _create_wide_table(
        cohort, lambda side, region: f"CTX_{side}_{region}_SUVR".upper(), "NACCID"
    )
    excluded_rows = [table[:3].assign(TRACER=7, QC=1), table[3:5].assign(TRACER=6, QC=2)]
    write_file(root / "tau.csv", pd.concat([table.assign(TRACER=6, QC=1), *excluded_rows]))
    return root


def write_a4(root, cohort):
    write_file(
        root / "subjects.csv",
        create_participant_table(cohort).rename(columns={"participant_id": "BID"}),
    )
    table = _create_wide_table(cohort, lambda side, region: f"Mean.ctx.{side}.{region}", "BID")
    table["Mean.Left.Cerebellum.Cortex"] = 0.75
    table["Mean.Right.Cerebellum.Cortex"] = 1.25
    write_file(root / "tau.csv", table)
    return root


WRITERS = [
    write_petprep,
    write_petsurfer,
    write_petsurfer_bids,
    write_segstats,
    write_clinica,
    write_dseg_tables,
    write_images,
    write_aparcstats,
    write_asegstats,
    write_enigma,
    write_nacc,
    write_a4,
]
