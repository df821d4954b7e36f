"""The verbs of the command line, and their options."""

import argparse
from typing import Any

import anatomark


class _Once(argparse.Action):
    """Stores an option's value. argparse's own action keeps the last of several, and says nothing."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        if hasattr(namespace, self.dest):  # no option has a default here
            raise argparse.ArgumentError(self, "may be given only once")
        setattr(namespace, self.dest, values)


def _spacing(text: str) -> list[float]:
    try:
        values = [float(value) for value in text.lower().split("x")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a spacing such as 0.1, or 0.1x0.2 for x and y") from None
    return values


# Options that several verbs take.
SHARED: dict[str, dict[str, Any]] = {
    "--model": {"required": True, "help": "ceph, hand, or a folder that train wrote"},
    "--spacing": {"type": _spacing, "metavar": "MM", "help": "millimetres per pixel: 0.1, or 0.1x0.2 for each axis"},
    "--spacings": {"metavar": "CSV", "help": "each image's own spacing, or its ruler"},
    "--trust-labels": {"action": "store_true", "help": "accept labels that only look swapped, upside down or huddled"},
    "--minutes": {"type": float, "metavar": "N", "help": "train for this long (default: 10)"},
    "--epochs": {"type": int, "metavar": "N", "help": "train for this many passes over the images"},
    "--recipe": {"action": "append", "metavar": "NAME", "help": "a recipe or a JSON overlay; may be repeated"},
    "--coverage": {"type": float, "metavar": "LEVEL", "help": "of the regions, from 0.5 to 0.999 (default: 0.95)"},
    "--measure": {
        "metavar": "NAME",
        "help": "of uncertainty: region (default), activation, ensemble, dropout or combined",
    },
    "--samples": {"type": int, "metavar": "T", "help": "of Monte Carlo dropout (default: 15)"},
    "--seed": {"type": int, "metavar": "N", "help": "of everything random (default: 0)"},
    "--device": {"help": "cpu, cuda or cuda:N (default: cuda where there is one)"},
    "--host": {"help": "default: 127.0.0.1, which only this machine reaches; any other needs a token"},
    "--quiet": {"action": "store_true", "help": "print only warnings and errors"},
    "--overwrite": {"action": "store_true", "help": "replace earlier output that nobody has changed"},
    "--trust-model": {"action": "store_true", "help": "let a model's metadata run code, or name unknown classes"},
    "--mask-faulty": {
        "action": "store_true",
        "help": "leave out repeated, unknown or misplaced labels, in place of refusing",
    },
}
TRAINING = "--minutes", "--epochs", "--recipe", "--device"
CHECKING = "--mask-faulty", "--trust-labels"
MEASURING = "--coverage", "--measure", "--samples"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "anatomark",
        description="Find anatomical landmarks in radiographs and volumes.",
        epilog="Exit status: 0 done, 1 some images could not be read (the rest are done), 2 wrong call.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"anatomark {anatomark.__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")

    def verb(name: str, summary: str, *shared: str) -> Any:
        made = verbs.add_parser(
            name, help=summary, description=summary, allow_abbrev=False, argument_default=argparse.SUPPRESS
        )
        made.register("action", None, _Once)
        trust = (
            []
            if name in ("demo", "phantom", "import", "measure", "upgrade", "choose", "compare", "report")
            else ["--trust-model"]
        )
        overwrite = [] if name in ("serve", "studio", "upgrade", "choose") else ["--overwrite"]
        for option in (*shared, *trust, *overwrite, "--quiet"):
            made.add_argument(option, **SHARED[option])
        return made.add_argument

    add = verb("demo", "run the whole job on synthetic hands")
    add("--out", metavar="DIR", help="default: a new folder in runs")
    add("--minutes", type=float, metavar="N", help="train for this long (default: 1)")

    add = verb("studio", "label images in a browser, while a model learns to help", "--spacing", "--host", "--device")
    add("images", metavar="IMAGES", help="a folder, or a dataset")
    add("--model", help="to start from: " + SHARED["--model"]["help"])
    add("--anatomy", metavar="NAME", help="a shipped one or a file (default: name the landmarks on the page)")
    add("--labels", action="append", metavar="SOURCE", help="results, a dataset or labels to take up; may be repeated")
    add("--port", type=int, help="default: 8100, or any free one")
    add("--no-browser", dest="browser", action="store_false", help="only print the page's address")

    add = verb("phantom", "write a dataset of synthetic hands or spines", "--seed")
    add("out", metavar="OUT")
    add("--count", type=int, metavar="N", help="images (default: 75)")
    add("--dims", type=int, choices=[2, 3], help="2 for radiographs of hands (default), 3 for CT volumes of spines")

    add = verb("choose", "say which images to label first, or next")
    add("images", metavar="IMAGES", help="a folder, or a dataset whose unlabelled images to choose from")
    add("--count", type=int, metavar="N", help="default: 10")

    add = verb("import", "make a checked dataset from images and labels", "--spacing", "--spacings", *CHECKING)
    add("images", metavar="IMAGES", help="a folder")
    add("labels", metavar="LABELS", nargs="+", help="label files, folders of them, datasets or corrections")
    add("--out", required=True, metavar="DATASET")
    add(
        "--anatomy",
        metavar="NAME",
        help="cephalometric, cephalometric-extended, hand, phantom, spine or a file (default: the labels' names)",
    )
    add("--units", metavar="UNIT", help="px (default), mm, fraction or percent; for a volume also lps or ras")
    add(
        "--origin",
        metavar="CORNER",
        help="top-left (default), bottom-left, or stored for the pixels before EXIF's turn",
    )
    add("--average", action="store_true", help="take the mean where several label files label one image")

    add = verb("train", "train a model, or resume a run", *TRAINING, "--seed")
    add("dataset", metavar="DATASET")
    add("--out", required=True, metavar="MODEL")
    add("--from", dest="from_model", metavar="MODEL", help="start from this model's weights")
    add("--keep-landmarks", action="store_true", help="add the dataset's landmarks to those of the --from model")
    add("--encoder", metavar="SOURCE", help="pretrained weights: a folder, OWNER/NAME@REVISION on the hub, or none")
    add("--validation", type=float, metavar="SHARE", help="of the images to hold out (default: 0.1, or 19 subjects)")
    add("--no-unlabelled", dest="unlabelled", action="store_false", help="do not learn from the images without labels")
    add("--members", type=int, metavar="N", help="train an ensemble; --minutes and --epochs are for each member")

    add = verb(
        "calibrate",
        "calibrate a model's regions on other labels, without training",
        "--model",
        *MEASURING[1:],
        "--device",
    )
    add("dataset", metavar="DATASET")
    add("--out", required=True, metavar="MODEL", help="for the calibrated copy")
    add("--split", metavar="NAME", help="default: all but the test images")
    add("--name", help="of the labelled set, which results cite (default: the dataset's folder)")
    add(
        "--fold-models",
        action="extend",
        nargs="+",
        metavar="MODEL",
        help="models trained alike that predict the images they have not seen",
    )

    add = verb("adapt", "move a model's points to a clinic's habits, without training", "--model", "--device")
    add("dataset", metavar="DATASET", help="the clinic's labels or corrections")
    add("--out", required=True, metavar="MODEL", help="for the adapted copy")
    add("--split", metavar="NAME", help="default: all but the test images")

    add = verb("predict", "find the landmarks of images", "--model", "--spacing", "--spacings", *MEASURING, "--device")
    add("inputs", metavar="INPUT", nargs="+", help="files, folders, or folders of a DICOM series")
    add("--out", required=True, metavar="DIR", help="the same command goes on with a batch that is unfinished there")
    add(
        "--ruler",
        type=float,
        nargs=5,
        metavar=("X1", "Y1", "X2", "Y2", "MM"),
        help="one image's spacing, from two points",
    )
    add(
        "--format",
        dest="formats",
        action="append",
        metavar="NAME",
        help="also write pdf, dicom, slicer, labelme, coco, tps, deeplabcut or yolo; may be repeated",
    )
    add("--anatomy", metavar="FILE", help="with the model's landmarks, and measurements of your own")

    add = verb("measure", "take the measurements of labels or of a reviewer's corrections", "--spacing", *CHECKING)
    add("labels", metavar="LABELS", nargs="+", help="corrections, label files or folders, or a dataset")
    add("--out", required=True, metavar="CSV")
    add("--anatomy", metavar="NAME", help="cephalometric or a file (default: the labels' own)")

    add = verb("evaluate", "measure errors against labels", *TRAINING, *MEASURING, "--seed")
    add("dataset", metavar="DATASET")
    add("--model", action="append", help=SHARED["--model"]["help"] + "; repeat it to compare several")
    add("--out", metavar="DIR", help="default: a new folder in runs")
    add(
        "--thresholds",
        type=float,
        nargs="+",
        metavar="MM",
        help="of the detection rates (default: by the anatomy's size)",
    )
    add("--by", action="append", metavar="COLUMN", help="to split by; may be repeated (default: all with few values)")
    add("--split", metavar="NAME", help="training, validation, test or all (default: test, or all if there is none)")
    add("--occlusion", metavar="KIND", help="occlude landmarks: grey, black, white, textured, blurred, stripes or text")
    add("--draws", type=int, metavar="N", help="of the occlusion test (default: 30)")
    add(
        "--folds",
        action="extend",
        nargs="+",
        metavar="FILE",
        help="cross-validate; each file lists one fold's test images",
    )
    add("--from", dest="from_model", metavar="DIR", help="start each fold from that of an earlier cross-validation")

    add = verb(
        "compare", "measure the agreement of raters, results and datasets", "--spacing", "--mask-faulty", "--seed"
    )
    add("sources", metavar="SOURCE", nargs="+", help="label files, folders of results, or datasets")
    add("--out", metavar="DIR", help="default: a new folder in runs")
    add("--anatomy", metavar="NAME", help="a shipped one or a file (default: the labels' own)")

    add = verb("report", "write a reviewer's corrections as PDF or DICOM")
    add("images", metavar="IMAGES", help="a folder or a file")
    add(
        "corrections", metavar="CORRECTIONS", nargs="+", help="files that the review page saved, or the studio's labels"
    )
    add("--out", required=True, metavar="DIR")
    add("--format", dest="formats", action="append", metavar="NAME", help="pdf (default) or dicom; may be repeated")
    add("--reviewer", metavar="NAME", help="who reviewed the points")

    add = verb(
        "superimpose",
        "table the changes between two images of one subject",
        "--model",
        "--spacing",
        "--coverage",
        "--device",
    )
    add("first", metavar="FIRST", help="the earlier image")
    add("second", metavar="SECOND")
    add("--out", metavar="DIR", help="default: a new folder in runs")
    add("--corrections", action="append", metavar="FILE", help="of either image; may be repeated")
    add("--anatomy", metavar="FILE", help="with the model's landmarks, and a reference of your own")
    add("--same-subject", action="store_true", help="overrule the signs that the images are of two subjects")

    add = verb("explain", "draw the prior's energies for one image", "--model", "--spacing", "--device")
    add("image", metavar="IMAGE")
    add("--out", required=True, metavar="DIR")
    add("--landmark", action="append", metavar="NAME", help="may be repeated (default: all)")

    add = verb("audit", "rank the labels that are most likely wrong, and find duplicate images", *TRAINING[1:])
    add("dataset", metavar="DATASET")
    add("--out", metavar="DIR", help="default: a new folder in runs")
    add("--model", action="append", help="also ask this model about the images that it never saw; may be repeated")
    add("--minutes", type=float, metavar="N", help="also train a model this long for each fold, and ask those")
    add("--folds", type=int, metavar="K", help="default: 2")
    add("--top", type=int, metavar="N", help="labels to draw (default: 60)")

    add = verb("experiment", "test whether uncertainty rises on unfamiliar images", "--samples", "--device")
    add("kind", choices=["elastic", "rotation", "scanner"])
    add("inputs", metavar="INPUT", nargs="+", help="a dataset; a CT; or a familiar dataset and another scanner's")
    add(
        "--model", required=True, action="append", help="may be repeated; each is run with every measure that it offers"
    )
    add("--out", required=True, metavar="DIR")
    add("--levels", type=int, metavar="N", help="default: 40 distortions, or 91 angles")
    add("--images", type=int, metavar="N", help="use only the first N of each dataset")

    add = verb("export", "write a model as a bundle to share, or as an ONNX graph", "--coverage")
    add("model", metavar="MODEL", help=SHARED["--model"]["help"])
    add("--zip", metavar="FILE", help="holds one folder, named as FILE's stem")
    add("--onnx", metavar="FILE")

    add = verb("upgrade", "rewrite the folder of an earlier release's model in the current format")
    add("model", metavar="MODEL", help="a folder that train wrote")

    add = verb("serve", "start a MONAI Label server", "--spacing", "--host", "--device")
    add("--studies", required=True, metavar="DIR", help="the images; labels and trained models are kept there")
    add("--model", help=SHARED["--model"]["help"] + " (default: the folder's last, or ceph)")
    add("--port", type=int, help="default: 8000")
    return parser
