"""What `reel bench` and compare.py report. No test here depends on how long anything takes."""

import json
import math
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "apps/bench"))
import compare
from contenders import Failure, Field
from results import Result, sweep_summary

BENCH = [os.environ["REEL"], "bench", "--data", "sample"]


def bench(*flags):
    return subprocess.run([*BENCH, "--device", "cpu", *flags], capture_output=True, text=True, check=False)


class Command(unittest.TestCase):
    def test_json_and_chart(self):
        with tempfile.TemporaryDirectory() as folder:
            done = bench("--filter", "mlp/100,op/exp", "--threads", "1", "--json", "--chart", f"{folder}/chart.svg")
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertIn("step/mlp/100", list(ElementTree.parse(f"{folder}/chart.svg").getroot().itertext()))
        report = json.loads(done.stdout)
        rows = {row["name"]: row for row in report["results"]}
        ops = [f"op/exp/{form}" for form in ("small", "large", "strided", "backward")]
        self.assertEqual(list(rows), ["peak/matmul", "peak/copy", "step/mlp/100", *ops])
        self.assertEqual(report["threads"], 1)
        self.assertTrue(all(row["seconds"] > 0 and row["spread"] >= 0 for row in rows.values()))
        # The first layer needs no gradient for its input.
        self.assertEqual(rows["step/mlp/100"]["flops"], 2 * 100 * (2 * 784 * 100 + 3 * 100 * 50 + 3 * 50 * 10))
        self.assertGreaterEqual(rows["op/exp/large"]["peak_bytes"], 4 * 1024 * 1024)

    def test_a_filter_that_picks_nothing_is_bad_usage(self):
        done = bench("--filter", "nonesuch")
        self.assertEqual((done.returncode, done.stdout), (2, ""))
        self.assertIn("nonesuch", done.stderr)


class Comparison(unittest.TestCase):
    def test_reel_takes_orders(self):
        with tempfile.TemporaryDirectory() as folder:
            field = Field(BENCH, "cpu", 1, Path(folder))
            self.addCleanup(field.stop)
            reel = field["reel"]
            self.assertEqual(reel.ask("load step/softmax/100")["layers"], "flatten linear")
            self.assertTrue(Path(folder, "softmax.0.npy").exists())
            self.assertAlmostEqual(reel.ask("check")["values"][1], math.log(10), places=5)  # from zero weights
            self.assertGreater(reel.ask("time 50 0")["seconds"], 0)
            self.assertLess(reel.ask("check")["values"][1], 1.5)
            self.assertRaisesRegex(Failure, "no row named", reel.ask, "load nonesuch")
            for name in reel.ask("list")["names"]:
                if name.endswith("/small"):
                    reel.ask(f"load {name}")
                    self.assertNotIn(None, reel.ask("check")["values"], name)

    def test_a_different_result_is_refused(self):
        compare.check([2, 3, 4], [2, 3, 4.001], 1e-3)
        for theirs in ([2, 3, 4.01], [2, 3, math.nan], [3, 3, 4]):
            self.assertRaises(Failure, compare.check, [2, 3, 4], theirs, 1e-3)

    def test_ratios_are_to_the_fastest_peer(self):
        ahead = Result("op/a/large", rounds={"reel": [1, 2, 9], "torch": [20, 20, 20], "jax": [8, 16, 30]})
        behind = Result("op/b/large", rounds={"reel": [2], "torch": [1]})
        self.assertEqual((ahead.best_peer(), ahead.ratio()), ("jax", 8))
        summary = sweep_summary([ahead, behind])
        self.assertAlmostEqual(summary["geometric_mean"], 2)
        self.assertEqual(summary["under_0.9"], 1)


if __name__ == "__main__":
    unittest.main()
