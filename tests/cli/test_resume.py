"""A run survives whatever stops it. REEL_KILLS=50 makes the test of SIGKILL longer."""

import json
import math
import os
import random
import resource
import shutil
import signal
import time
import unittest

from harness import BARS, HERE, Case, read_csv, read_tensors

# Everything that has a state: Adam, a schedule, dropout, the order of the data and its augmentation.
RECIPE = "train --model mlp --optimizer adam --lr 0.01 --dropout 0.2 --shift 1 --batch-size 64"
RESULTS = ["model.safetensors", "metrics.csv"]


class Resume(Case):
    def test_two_halves_make_the_whole(self):
        for recipe in [RECIPE, "train --model resnet --schedule constant --batch-size 4"]:
            flags = [recipe, "--validation 20 --validate-every 3 --overwrite"]
            whole = self.json(*flags, "--steps 9 --out whole")
            self.reel(*flags, "--steps 3 --out halves")
            halves = self.json("train --resume halves --steps 9")
            self.assert_same_files("whole", "halves", *RESULTS)
            self.assertEqual((halves["steps"], halves["test_accuracy"]), (9, whole["test_accuracy"]))
            self.assertAlmostEqual(halves["step_ms"], 1000 * halves["train_seconds"] / 6)

    def test_a_finished_run_stays_as_it_is(self):
        first = self.json(RECIPE, "--steps 5 --out run")
        shutil.copytree(self.dir / "run", self.dir / "copy")
        for flags in ["", "--steps 2"]:
            again = self.json("train --resume run", flags)
            self.assertEqual((again["steps"], again["final_loss"]), (5, first["final_loss"]))
            self.assert_same_files("run", "copy", "checkpoint.safetensors", "settings.json", *RESULTS)

    def test_sigkill_at_random_moments(self):
        kills = int(os.environ.get("REEL_KILLS", "4"))
        steps = 20 * kills + 40
        flags = [RECIPE, f"--schedule one-cycle --steps {steps} --validate-every 7"]
        self.reel(*flags, "--out whole")
        chance = random.Random(1)
        killed = mid_write = 0
        process = self.start(*flags, "--checkpoint-every 3 --out run")
        for step in sorted(chance.sample(range(steps - 40), kills)):
            self.wait_for_step(process, "run", step)
            time.sleep(chance.uniform(0, 0.01))
            process.kill()
            self.assertIn(process.wait(), [0, -signal.SIGKILL], process.stderr.read())
            killed += process.returncode != 0
            mid_write += any(self.dir.glob("run/.*.tmp"))
            process = self.start("train --resume run")
        self.assertEqual(process.wait(), 0, process.stderr.read())
        print(f"killed {killed} times, {mid_write} of them with a file half written")
        self.assertGreater(killed, 0)
        self.assert_same_files("whole", "run", *RESULTS)
        self.assertEqual(
            [int(row["step"]) for row in read_csv(self.dir / "run/metrics.csv")], list(range(1, steps + 1))
        )

    def test_a_kill_before_the_first_checkpoint(self):
        self.reel(RECIPE, "--steps 5 --out whole")
        (self.dir / "run").mkdir()
        shutil.copy(self.dir / "whole/settings.json", self.dir / "run")
        self.reel("train --resume run")
        self.assert_same_files("whole", "run", *RESULTS)

    def test_signals_save_and_the_lock_holds_until_then(self):
        for stop in [signal.SIGINT, signal.SIGTERM]:
            run = stop.name
            process = self.start(RECIPE, "--steps 10000000 --json --out", run)
            self.wait_for_step(process, run, 0)
            process.send_signal(signal.SIGSTOP)
            self.assertTrue((self.dir / run / "checkpoint.safetensors").exists())
            self.refused(1, f"train --resume {run}", "in use")
            self.refused(1, f"train --out {run} --overwrite", "in use")
            process.send_signal(stop)
            process.send_signal(signal.SIGCONT)
            out, err = process.communicate(timeout=300)
            self.assertEqual((process.returncode, out), (-stop, ""))
            self.assertIn(f"reel train --resume {run}", err)

            done = len(read_csv(self.dir / run / "metrics.csv"))
            self.assertIn(f"from step {done:,}", self.reel(f"train --resume {run} --steps {done + 5}")[1])
            self.reel(RECIPE, f"--steps {done + 5} --out whole --overwrite")
            self.assert_same_files("whole", run, "model.safetensors")

    def test_a_full_disk_leaves_the_checkpoint_whole(self):
        def room_for_the_model_only():
            resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

        self.reel(RECIPE, "--steps 4 --validate-every 4 --out run")
        shutil.copytree(self.dir / "run", self.dir / "copy")
        self.refused(1, "train --resume run --steps 8", "checkpoint", "space", preexec_fn=room_for_the_model_only)
        self.assert_same_files("run", "copy", "checkpoint.safetensors", "model.safetensors")
        self.reel("train --resume run")
        self.reel("train --resume copy --steps 8")
        self.assert_same_files("run", "copy", *RESULTS)

    def test_damage_is_reported_and_nothing_is_overwritten(self):
        self.reel(RECIPE, "--steps 2 --out good")
        for name, damage, *parts in [
            ("checkpoint.safetensors", lambda raw: raw[:-9] + bytes([raw[-9] ^ 1]) + raw[-8:], "damaged"),
            ("checkpoint.safetensors", lambda raw: raw[:5000]),
            ("checkpoint.safetensors", None),
            ("settings.json", lambda raw: raw[:100], "damaged"),
            ("settings.json", lambda raw: raw.replace(b'"batch_size": 64', b'"batch_size": 0'), "damaged"),
            ("settings.json", lambda raw: raw.replace(b'"format": 1', b'"format": 2'), "newer"),
        ]:
            shutil.copytree(self.dir / "good", self.dir / "run", dirs_exist_ok=True)
            file = self.dir / "run" / name
            file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
            self.refused(1, "train --resume run --steps 4", name, *parts)
            self.assert_same_files("good", "run", *RESULTS)

    def test_data_may_move_but_not_change(self):
        shutil.copy(BARS, self.dir / "old.csv")
        self.reel("train --model softmax --data old.csv --steps 2 --out run")
        header, *rows = BARS.read_text().splitlines(keepends=True)
        (self.dir / "old.csv").write_text("".join([header, *reversed(rows)]))
        self.refused(1, "train --resume run --steps 3", "not the data")
        (self.dir / "old.csv").unlink()
        self.refused(1, "train --resume run --steps 3", "old.csv", "--data")
        self.reel("train --resume run --steps 3 --data", BARS)
        self.assertEqual(self.json("train --resume run --steps 4")["steps"], 4)

    def test_a_run_folder_of_version_1(self):
        """Never remake the fixture: every release must open what the first one wrote."""
        shutil.copytree(HERE / "version-1", self.dir, dirs_exist_ok=True)
        self.assertEqual(json.loads((self.dir / "run/settings.json").read_text())["format"], 1)
        tensors = read_tensors(self.dir / "run/model.safetensors")
        weight, bias = tensors["2.weight"][1], tensors["2.bias"][1]
        images = [[int(value) / 255 for value in list(row.values())[1:]] for row in read_csv(BARS)]
        for image, found in zip(images, self.json("predict run bars.csv")["predictions"], strict=True):
            odds = [math.exp(bias[c] + sum(weight[16 * c + i] * image[i] for i in range(16))) for c in range(3)]
            self.assertEqual(found["label"], str(odds.index(max(odds))))
            self.assertAlmostEqual(found["probability"], max(odds) / sum(odds), places=5)

        before = (self.dir / "run/metrics.csv").read_text()
        self.reel("train --resume run --steps 40 --data bars.csv")
        self.assertTrue((self.dir / "run/metrics.csv").read_text().startswith(before))
        self.assertEqual(len(read_csv(self.dir / "run/metrics.csv")), 40)
        self.assertEqual(self.json("eval run")["test_accuracy"], 1)


if __name__ == "__main__":
    unittest.main()
