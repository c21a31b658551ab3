"""`reel train` under mpirun, which $MPIEXEC names."""

import json
import os
import signal
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "cli"))

from harness import BARS, REEL, Case, read_csv, words

# 31 does not divide among the ranks, and the 3,690 training images leave a last batch of one.
RECIPE = "train --model mlp --optimizer adam --lr 0.01 --batch-size 31 --validation 310 --shift 1 --threads 1"


class Job(Case):
    def job(self, ranks, *arguments):
        command = [os.environ["MPIEXEC"], "-n", str(ranks), REEL, *words(arguments)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = self.enterContext(subprocess.Popen(command, cwd=self.dir, env=self.env, text=True, **pipes))
        self.addCleanup(process.terminate)
        return process

    def finished(self, ranks, *arguments):
        process = self.job(ranks, *arguments, "--json")
        out, err = process.communicate(timeout=100)
        self.assertEqual(process.returncode, 0, err)
        self.assertEqual(err.count("recipe  "), 1)
        return json.loads(out)

    def assert_same_losses(self, run, other):
        ours, theirs = ([float(row["loss"]) for row in read_csv(self.dir / r / "metrics.csv")] for r in [run, other])
        worst = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
        print(f"{run}: {len(ours)} losses within {worst:.1e}")
        self.assertLess(worst, 1e-4)

    def test_ranks_follow_a_single_process(self):
        alone = self.json(RECIPE, "--steps 125 --out alone")
        for ranks in [2, 3]:
            result = self.finished(ranks, RECIPE, f"--steps 125 --out ranks{ranks}")
            self.assert_same_losses(f"ranks{ranks}", "alone")
            self.assertAlmostEqual(result["test_accuracy"], alone["test_accuracy"], delta=0.003)

    @unittest.skipUnless(os.environ.get("EMULATED_GPU"), "there is no emulated GPU")
    def test_ranks_on_gpus_follow_a_single_process_on_the_cpu(self):
        # 50 images make batches of 17, 17 and 16, so one rank's share changes and the other's does not.
        recipe = "train --model softmax --validation 0 --batch-size 17 --epochs 6 --threads 1 --data", BARS
        self.json(*recipe, "--device cpu --out alone")
        self.env["REEL_CUDA_BACKEND"] = os.environ["EMULATED_GPU"]
        self.finished(2, *recipe, "--device cuda --precision fp32 --out gpus")
        self.assert_same_losses("gpus", "alone")

    def test_resuming_is_exact_with_dropout(self):
        self.finished(2, RECIPE, "--dropout 0.3 --validate-every 4 --steps 12 --out whole")
        self.finished(2, RECIPE, "--dropout 0.3 --validate-every 4 --steps 4 --out halves")
        self.finished(2, "train --resume halves --steps 12")
        self.assert_same_files("whole", "halves", "model.safetensors", "metrics.csv")

    def test_losing_a_rank_ends_the_job_and_other_ranks_go_on(self):
        for number in [signal.SIGKILL, signal.SIGTERM]:
            process = self.job(2, RECIPE, "--steps 1000000 --checkpoint-every 10 --overwrite --out run")
            self.wait_for_step(process, "run", 20)
            ranks = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            os.kill(int(ranks[-1]), number)
            _, err = process.communicate(timeout=30)
            self.assertNotEqual(process.returncode, 0)
            self.assertEqual("stopped and saved" in err, number == signal.SIGTERM, err)
            steps = len(read_csv(self.dir / "run/metrics.csv")) + 20
            self.assertEqual(self.finished(3, f"train --resume run --steps {steps}")["steps"], steps)
            self.reel(RECIPE, f"--steps {steps} --overwrite --out alone")
            self.assert_same_losses("run", "alone")
            (self.dir / "run/metrics.csv").unlink()

    def test_a_mistake_is_reported_once(self):
        process = self.job(3, "train --data nowhere")
        _, err = process.communicate(timeout=30)
        self.assertEqual((process.returncode, err.count("reel: cannot open the data nowhere")), (1, 1))


if __name__ == "__main__":
    unittest.main()
