"""What train, eval and demo compute, print and write."""

import json
import math
import shutil
import unittest

from harness import BARS, SAMPLE, Case, read_csv, read_tensors


class Train(Case):
    def test_result_and_folder(self):
        result = self.json("train --model softmax --data sample --epochs 2 --validate-every 30 --out run")
        # 3,667 images make 37 batches of 100.
        expected = {"device": "cpu", "steps": 74, "train_examples": 3667, "test_examples": 1000}
        self.assertEqual({key: result[key] for key in expected}, expected)
        self.assertGreater(result["test_accuracy"], 0.8)
        self.assertGreater(result["test_seconds"], 0)
        self.assertAlmostEqual(result["step_ms"], 1000 * result["train_seconds"] / 74)

        rows = read_csv(self.dir / "run/metrics.csv")
        self.assertEqual(
            [(int(row["step"]), int(row["epoch"])) for row in rows], [(i + 1, i // 37 + 1) for i in range(74)]
        )
        self.assertEqual([row["step"] for row in rows if row["validation_accuracy"]], ["30", "60", "74"])
        self.assertAlmostEqual(float(rows[0]["loss"]), math.log(10), places=5)  # zeros favour no class
        self.assertAlmostEqual(float(rows[-1]["loss"]), result["final_loss"], places=5)
        (events,) = (self.dir / "run").glob("events.out.tfevents.*")
        for tag in [b"loss/train", b"accuracy/validation", b"accuracy/test", b"weights/1.weight", b"training images"]:
            self.assertIn(tag, events.read_bytes())
        report = (self.dir / "run/report.html").read_text()
        for part in ["Loss, log scale", "first 20 predictions", "confident mistakes", "Confusion", "weights"]:
            self.assertIn(part, report)

        scored = self.json("eval run")
        confusion = scored["confusion"]
        self.assertEqual(scored["test_accuracy"], result["test_accuracy"])
        self.assertEqual([sum(row) for row in confusion], [100] * 10)
        self.assertEqual(sum(confusion[i][i] for i in range(10)) / 1000, result["test_accuracy"])

    def test_the_cnn_learns_the_sample_and_has_pytorchs_keys(self):
        out, err = self.reel("train --json")
        self.assertRegex(err.splitlines()[0], "sample.*--download")
        self.assertGreater(json.loads(out)["test_accuracy"], 0.9)
        (model,) = self.dir.glob("runs/cnn-*/model.safetensors")
        shapes = {"0": [32, 1, 5, 5], "3": [64, 32, 5, 5], "7": [1024, 3136], "10": [10, 1024]}
        self.assertEqual(
            {name: shape for name, (shape, _) in read_tensors(model).items()},
            {f"{n}.weight": shape for n, shape in shapes.items()}
            | {f"{n}.bias": shape[:1] for n, shape in shapes.items()},
        )

    def test_the_other_models_learn_the_sample(self):
        for model, least in [("fast", 0.9), ("mlp", 0.8), ("resnet --steps 60 --batch-size 16", 0.3)]:
            with self.subTest(model):
                self.assertGreater(self.json("train --validate-every 0 --model", model)["test_accuracy"], least)

    def test_starts(self):
        # The mlp's first layer has 784 inputs and 100 outputs. Cutting a normal at 2 sd leaves 0.8796 of its sd.
        starts = {"zeros": 0, "normal": 1, "truncated": 0.08796, "glorot": (2 / 884) ** 0.5, "he": (2 / 784) ** 0.5}
        for init, sd in (starts | {"pytorch": (3 * 784) ** -0.5}).items():
            self.assertIsNone(self.json("train --model mlp --steps 0 --init", init, "--out", init)["final_loss"])
            weights = read_tensors(self.dir / init / "model.safetensors")["1.weight"][1]
            self.assertAlmostEqual(math.sqrt(sum(w * w for w in weights) / len(weights)), sd, delta=sd / 50, msg=init)

    def test_each_flag_changes_the_weights_and_nothing_else_does(self):
        def weights(flags):
            self.reel("train --model mlp --steps 4 --batch-size 8 --out run --overwrite --data", BARS, flags)
            return (self.dir / "run/model.safetensors").read_bytes()

        changes = ["", "--seed 1", "--lr 0.5", "--batch-size 9", "--optimizer adam", "--optimizer adamw", "--flip"]
        changes += [
            "--momentum 0.9",
            "--weight-decay 0.1",
            "--label-smoothing 0.1",
            "--schedule one-cycle",
            "--shift 1",
        ]
        changes += ["--dropout 0.1", "--dropout 0.5", "--validation 10", "--precision bf16"]
        self.assertEqual(len({weights(flags) for flags in changes}), len(changes))
        self.assertEqual(weights("--dropout 0.5"), weights("--dropout 0.5 --validate-every 1 --checkpoint-every 1"))
        self.assertEqual(len(list(self.dir.glob("run/events.*"))), 1)

    def test_one_cycle_rises_and_falls(self):
        self.reel("train --model softmax --schedule one-cycle --lr 1 --steps 5 --out run --data", BARS)
        self.assertEqual(
            [float(row["lr"]) for row in read_csv(self.dir / "run/metrics.csv")], [0.5, 0.875, 0.625, 0.375, 0.125]
        )

    def test_cached_mnist_is_the_default(self):
        shutil.copytree(SAMPLE, self.dir / "cache/reel/mnist")
        self.assertIn("cache/reel/mnist", self.reel("train --model softmax --steps 1")[1].splitlines()[0])

    def test_files_that_are_there_are_kept(self):
        self.reel("train --model softmax --steps 1 --out run")
        before = {path: path.read_bytes() for path in self.dir.glob("run/*")}
        self.refused(1, "train --model mlp --out run", "--resume run", "--overwrite")
        self.refused(1, "train --data nowhere --out run --overwrite", "nowhere")
        self.assertEqual({path: path.read_bytes() for path in self.dir.glob("run/*")}, before)

        for name in ["notes.txt", "report.html"]:
            (self.dir / name).write_text("mine")
        self.refused(1, "train --out .", "report.html")
        self.reel("train --model softmax --steps 1 --out . --overwrite")
        self.assertEqual((self.dir / "notes.txt").read_text(), "mine")

    def test_nan_stops_the_run_and_leaves_a_good_checkpoint(self):
        # Each step multiplies the weights by -999, so they overflow after about 13.
        for every in ["1", "5", "1000"]:
            flags = f"train --model softmax --lr 1 --weight-decay 1000 --checkpoint-every {every} --out {every}"
            self.refused(1, flags, "at step", "--lr")
            for name in ["checkpoint.safetensors", "model.safetensors"]:
                for _, values in read_tensors(self.dir / every / name).values():
                    self.assertTrue(all(map(math.isfinite, values)))
            self.assertLess(len(read_csv(self.dir / every / "metrics.csv")), 20)
            self.assertIn("unfinished", self.reel("eval", every)[1])

    def test_data_that_does_not_fit(self):
        self.refused(1, ["train", "--model", "fast", "--data", str(BARS)], "4 x 4", "--model")
        self.reel("train --model softmax --steps 1 --out run")
        self.refused(1, ["eval", "run", "--data", str(BARS)], "[1, 4, 4]", "[1, 28, 28]")
        self.refused(1, ["predict", "run", str(BARS)], "[1, 4, 4]", "[1, 28, 28]")

    def test_eval_never_scores_the_runs_own_training_images(self):
        held_out = self.json("train --model softmax --steps 20 --out run --data", BARS)["test_examples"]
        shutil.copy(BARS, self.dir / "moved.csv")
        self.assertEqual(self.json("eval run --data moved.csv")["test_examples"], held_out)
        (self.dir / "other.csv").write_text("".join(BARS.read_text().splitlines(keepends=True)[:31]))
        self.assertEqual(self.json("eval run --data other.csv")["test_examples"], 30)

    def test_demos(self):
        for demo in ["basics", "linear", "curve --cubic", "activations", "playground --layers 4,3 --steps 20"]:
            result = self.json("demo", demo)
            self.assertEqual("final_loss" in result, demo not in ["basics", "activations"])
            self.assertTrue(result["files"] and all((self.dir / file).exists() for file in result["files"]))
        first, again, other = (self.json("demo linear --out pictures --seed", seed)["final_loss"] for seed in "112")
        self.assertTrue(first == again != other)


if __name__ == "__main__":
    unittest.main()
