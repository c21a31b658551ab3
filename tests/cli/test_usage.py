"""Help, bad flags and bad input."""

import http.server
import re
import shlex
import shutil
import threading
import unittest

from harness import SAMPLE, Case


class Usage(Case):
    def test_bad_flags(self):
        for arguments, *parts in [
            ("trian", "did you mean 'train'?"),
            ("evaluate run", "did you mean 'eval'?"),
            ("data fecth mnist", "did you mean 'fetch'?"),
            ("data fetch minst", "did you mean 'mnist'?"),
            ("demo playgruond", "did you mean 'playground'?"),
            ("train --modle cnn", "did you mean '--model'?", "reel train --help"),
            ("train --batch_size=5", "did you mean '--batch-size'?"),
            ("train --model CNN", "did you mean 'cnn'?"),
            ("train --model transformer", "softmax, mlp, cnn, fast, resnet"),
            ("train --device gpu", "did you mean 'cuda'?"),
            ("train --device cuda:x", "--device"),
            ("train cnn", "'cnn'"),
            ("train --steps", "--steps"),
            ("train --steps -5", "--steps", "whole number"),
            ("train --steps 1.5", "whole number"),
            ("train --steps 5 --epochs 1", "--steps", "--epochs"),
            ("train --batch-size 0", "--batch-size"),
            ("train --threads 0", "--threads"),
            ("train --seed -1", "--seed"),
            ("train --lr nan", "--lr"),
            ("train --dropout 1", "below 1"),
            (["train", "--out", ""], "--out"),
            (["train", "--data", ""], "--data"),
            ("train --resume run --lr 0.1", "--lr", "--resume"),
            ("eval", "RUN"),
            ("predict run", "FILE"),
            ("data export sample", "--out"),
            ("demo linear --cubic", "--cubic", "curve"),
        ]:
            with self.subTest(arguments):
                self.refused(2, arguments, *parts)
        self.assertEqual(list(self.dir.iterdir()), [])

    def test_no_command_shows_the_commands(self):
        self.assertIn("predict", self.reel(status=2)[1])
        self.assertIn("export", self.reel("data", status=2)[1])
        self.assertRegex(self.reel("--version")[0], r"^reel \d+\.\d+\.\d+\n$")

    def test_examples_in_help_use_flags_that_exist(self):
        for command in ["", "train", "eval", "predict", "data", "data info", "data fetch", "data export", "demo"]:
            examples = re.findall(r"^  reel ([a-z].*?)(?:  .*)?$", self.reel(command, "--help")[0], re.MULTILINE)
            self.assertTrue(examples, command)
            for example in examples:
                usage = self.reel(shlex.split(example), "--help")[0]
                for flag in re.findall(r"--[a-z-]+", example):
                    self.assertRegex(usage, rf"\n +{flag} ")

    def test_bad_input_leaves_no_run_behind(self):
        shutil.copytree(SAMPLE, self.dir / "cut")
        images = self.dir / "cut/train-images-idx3-ubyte.gz"
        images.write_bytes(images.read_bytes()[:50_000])
        for arguments, *parts in [
            ("train --data nowhere", "nowhere", "no such file"),
            ("train --data mnsit", "did you mean 'mnist'?"),
            ("train --data mnist", "reel data fetch mnist"),
            ("train --data cut", "train-images-idx3-ubyte.gz"),
            ("train --device cuda", "--device cpu"),
            ("train --validation 4000", "4000"),
            ("train --image-size 32", "--image-size"),
            ("train --shift 28", "--shift"),
            ("train --resume nowhere", "nowhere", "not a run"),
            ("train --out cut/README.md/run", "cannot make the folder"),
            ("eval cut", "settings.json"),
        ]:
            with self.subTest(arguments):
                self.assertEqual(self.refused(1, arguments, *parts).count("\n"), 1)
        self.assertEqual([path.name for path in self.dir.iterdir()], ["cut"])

    def test_output_that_cannot_be_written_is_a_failure(self):
        with open("/dev/full", "w") as full:
            self.refused(1, "devices", "No space left", stdout=full)

    def test_devices_says_why_there_is_no_gpu(self):
        found = self.json("devices")
        self.assertEqual([device["name"] for device in found["devices"]], ["cpu"])
        self.assertIn(found["why_no_cuda"], self.reel("devices")[0])
        self.assertIn(found["why_no_cuda"], self.reel("train --model softmax --steps 1")[1])

    def test_only_fetch_and_download_use_the_network(self):
        requests = []

        class Portal(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(self.path)
                page = b"<html>Please log in</html>"
                self.send_response(200)
                self.send_header("Content-Length", str(len(page)))
                self.end_headers()
                self.wfile.write(page)

            def log_message(self, *_):
                pass

        server = self.enterContext(http.server.HTTPServer(("127.0.0.1", 0), Portal))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(server.shutdown)
        self.env["REEL_MIRROR"] = f"http://127.0.0.1:{server.server_port}/"

        self.reel("train --model softmax --steps 1")
        self.reel("data info kmnist", status=1)
        self.assertEqual(requests, [])
        for arguments in ["data fetch kmnist", "train --data kmnist --download"]:
            self.refused(1, arguments, "train-images-idx3-ubyte.gz")
            self.assertEqual(requests.pop(), "/train-images-idx3-ubyte.gz")
        self.assertEqual(list(self.dir.glob("cache/**/*.gz")), [])


if __name__ == "__main__":
    unittest.main()
