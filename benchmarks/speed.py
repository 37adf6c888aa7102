"""histobridge beside its peers, as whole processes. Each peer gets an environment of its own."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.common import helper, histobridge, parser, print_header, print_row, timed

# TIAToolbox needs an older torch, so each peer has its own packages.
PEERS = {
    "MONAI": "monai==1.6.2 torch==2.13.0 openslide-python openslide-bin rasterio",
    "TIAToolbox": "tiatoolbox==2.1.3",
    "dlup": "dlup==0.9.4",
}
SECONDS_FOR_MASKS = 90


class Bench:
    def __init__(self, data, work, python, scratch):
        self.data, self.work, self.python, self.scratch = data, work, python, scratch
        self.slide = data / "kidney/test/VAN0008.tif"

    def peer(self, name, *arguments, limit=None):
        home = self.work / name.lower()
        if not (home / "installed").exists():
            timed(self.python, "-m", "venv", home)
            timed(home / "bin/python", "-m", "pip", "install", "-q", *PEERS[name].split())
            (home / "installed").touch()
        script = Path(__file__).with_name("peers") / f"with_{name.lower()}.py"
        return timed(home / "bin/python", "-W", "ignore", script, *arguments, limit=limit)

    def model(self, mpp):
        study, model = self.work / "study", self.work / f"model-{mpp}"
        if not model.exists():
            slides = self.data / "kidney/train"
            histobridge("import-xml", slides, "--roi", "Valid region", "--out", study)
            histobridge("train", study, "--mpp", mpp, "--minutes", 5, "--out", model)
        return model, json.loads((model / "model.json").read_bytes())

    def made(self, name, function, source, *arguments):
        if not (self.work / name).exists():
            helper("inputs", function, source, self.work / name, *arguments)
        return self.work / name

    def segment(self, slide, model, *flags):
        shutil.rmtree(self.scratch / "out", ignore_errors=True)
        out = ("--out", self.scratch / "out", "--device", "cpu")
        return histobridge("segment", slide, "--model", model, *out, *flags)

    def slides(self):
        print_header("Slide to polygons", "Seconds", "MB", "Times faster", "Dice", "Objects lost")
        for mpp in (4, 2):
            model, card = self.model(mpp)
            network = self.made(f"network-{mpp}.pt", "torchscript", model)
            files = {
                name: self.scratch / f"{name}-{mpp}.geojson" for name in ("MONAI", "TIAToolbox")
            }
            peers = {
                name: self.peer(
                    name, *["segment"] * (name != "MONAI"), self.slide, network, mpp, file
                )
                for name, file in files.items()
            }
            call = (
                "import histobridge as h, sys; h.segment(*sys.argv[1:], report=False, device='cpu')"
            )
            ours = {
                "`segment --no-report`": self.segment(self.slide, model, "--no-report"),
                "`segment(report=False)`": timed(
                    sys.executable, "-c", call, self.slide, model, self.scratch / f"api-{mpp}"
                ),
                "`segment --no-report --float32`": self.segment(
                    self.slide, model, "--no-report", "--float32"
                ),
                "`segment`": self.segment(self.slide, model),
            }
            self.segment(self.slide, model, "--no-report", "--cleanup", "none")
            raw, smallest = (
                self.scratch / "out/VAN0008.geojson",
                card["cleanup"][0]["steps"]["min_area"],
            )
            for name, (seconds, megabytes, _) in peers.items():
                same = json.loads(helper("checks", "polygons", raw, files[name], smallest))
                agreement = f"{same['dice']:.3f}", f"{same['lost']} of {same['objects']}"
                print_row(f"{name}, {mpp} µm", f"{seconds:.1f}", f"{megabytes:.0f}", "", *agreement)
            fastest = min(seconds for seconds, _, _ in peers.values())
            for name, (seconds, megabytes, _) in ours.items():
                print_row(
                    name, f"{seconds:.1f}", f"{megabytes:.0f}", f"{fastest / seconds:.1f}", "", ""
                )

    def limit(self):
        slide, (model, _) = self.made("mosaic.tif", "mosaic", self.slide, 3, 3), self.model(2)
        seconds, megabytes, _ = self.segment(slide, model, "--no-report")
        print_header("Nine slides in one, 2 µm", "Seconds", "`segment` over that")
        print_row(f"`segment --no-report` ({megabytes:.0f} MB)", f"{seconds:.0f}", "")
        for name, bare in json.loads(helper("checks", "limit", slide, model)).items():
            print_row(f"The bare network in {name}", f"{bare:.0f}", f"{seconds / bare:.2f}")

    def codecs(self):
        print_header("The kidney slide as", "`segment --no-report`, 4 µm")
        for codec in ("jpeg", "jpeg2000"):
            for label, levels in (("with a pyramid", "1,4,16"), ("without", "1")):
                slide = self.made(
                    f"{codec}-{len(levels)}.tif", "mosaic", self.slide, 1, 1, codec, levels
                )
                seconds, megabytes, _ = self.segment(slide, self.model(4)[0], "--no-report")
                print_row(f"{codec.upper()} {label}", f"{seconds:.1f} s, {megabytes:.0f} MB")

    def masks(self):
        nuclei = self.made("nuclei.tif", "nuclei", self.data / "nuclei/test", 200_000)
        cases = {
            "174 glomeruli": (self.data / "kidney/test-labels/rater-a.geojson", self.slide),
            "200,000 nuclei": (nuclei.with_suffix(".geojson"), nuclei),
        }
        print_header(
            "Job, then peers", "Seconds", "MB", "We are faster by", "Our share of memory", "Dice"
        )
        for number, (label, (drawn, slide)) in enumerate(cases.items()):
            info = json.loads(histobridge("info", slide, "--json")[2])
            mask, traced = (self.scratch / f"{number}.{end}" for end in ("ome.tif", "geojson"))
            ours = histobridge("rasterize", drawn, "--slide", slide, "--out", mask)
            job = ("rasterize", drawn, info["width"], info["height"])
            self._compare(f"{label} to a mask", ours, mask, job, "masks")
            ours = histobridge("vectorize", mask, "--out", traced)
            self._compare(f"{label} from a mask", ours, traced, ("vectorize", mask), "polygons")

    def _compare(self, label, ours, our_file, job, check):
        print_row(f"**{label}**", f"{ours[0]:.2f}", f"{ours[1]:.0f}", "", "", "")
        ways = [("dlup",), *[("dlup", "by-tile")] * (job[0] == "rasterize"), ("TIAToolbox",)]
        for name, *manner in ways:
            file = our_file.with_name(f"{name}-{our_file.name.replace('.ome', '')}")
            seconds, megabytes, ended = self.peer(
                name, *job, file, *manner, limit=SECONDS_FOR_MASKS
            )
            dice = "stopped"
            if ended is not None:
                dice = f"{json.loads(helper('checks', check, our_file, file))['dice']:.3f}"
            ratios = f"{seconds / ours[0]:.1f}", f"{ours[1] / megabytes:.2f}"
            print_row(
                " ".join([name, *manner]), f"{seconds:.1f}", f"{megabytes:.0f}", *ratios, dice
            )

    def start(self):
        small = self.data / "kidney/test-labels/valid-region.geojson"
        runs = {
            "Importing numpy, shapely and lxml": lambda: timed(
                sys.executable, "-c", "import numpy, shapely, lxml.etree"
            ),
            "`--help`": lambda: histobridge("--help"),
            "`info`": lambda: histobridge("info", small),
            "`convert`": lambda: histobridge("convert", small, self.scratch / "a.xml", "--force"),
        }
        best = {name: min(run()[0] for _ in range(9)) for name, run in runs.items()}
        print_header("Start-up, best of nine", "Seconds", "Ratio")
        for name, seconds in best.items():
            print_row(name, f"{seconds:.3f}", f"{seconds / next(iter(best.values())):.2f}")

    def training(self):
        share = self.model(4)[1]["training"]["networks"]["model"]["share_in_network"]
        print(f"\nTraining spends {share:.0%} of its steps' time in the network.")


def main():
    jobs = ["slides", "limit", "codecs", "masks", "start", "training"]
    options = parser(__doc__)
    options.add_argument("work", type=Path, help="keeps the environments, models and inputs")
    options.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    options.add_argument(
        "--python", default=sys.executable, help="for the peers; its sqlite3 must load extensions"
    )
    given = options.parse_args()
    given.work.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(given.data, given.work, given.python, Path(scratch))
        for job in given.only:
            getattr(bench, job)()


if __name__ == "__main__":
    main()
