"""Predicting on users' files, and looking at and exporting data."""

import gzip
import html.parser
import os
import unittest
from pathlib import Path

from harness import BARS, SAMPLE, Case, read_csv, write_png


def digits(count):
    """The first test digits of the sample, each as a label and 784 pixels."""
    images = gzip.decompress((SAMPLE / "t10k-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((SAMPLE / "t10k-labels-idx1-ubyte.gz").read_bytes())[8:]
    return [(labels[i], images[784 * i : 784 * (i + 1)]) for i in range(count)]


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


class Files(Case):
    def test_info(self):
        found = self.json("data info sample")
        self.assertEqual((found["classes"], found["shape"]), (list("0123456789"), [1, 28, 28]))
        self.assertEqual((found["train"], found["validation"], found["test"]), (3667, 333, 1000))
        self.assertIn("3,667 training", self.reel("data info sample")[0])

    def test_export_and_predict(self):
        accuracy = self.json("train --model softmax --steps 100 --out run")["test_accuracy"]
        self.assertEqual(self.json("data export sample --split test --out all")["images"], 1000)
        self.refused(1, "data export sample --out all", "all/test", "exists")
        self.assertEqual(self.json("eval run --data all")["test_accuracy"], accuracy)
        for flags, delta in [("--raw", 0), ("", 0.02)]:
            found = self.json("predict run all", flags)["predictions"]
            right = sum(one["label"] == Path(one["file"]).parent.name for one in found)
            self.assertAlmostEqual(right / 1000, accuracy, delta=delta)

        self.reel("data export sample --out few --count 7 --format jpg")
        self.assertEqual([path.read_bytes()[:2] for path in self.dir.glob("few/train/*/*.jpg")], [b"\xff\xd8"] * 7)

    def test_drawings_dark_on_light(self):
        self.reel("train --model fast --steps 60 --out run")
        for i, (label, pixels) in enumerate(digits(40)):
            page = [[230] * 160 for _ in range(120)]
            for y in range(84):
                page[30 + y][i : i + 84] = [230 - pixels[y // 3 * 28 + x // 3] * 3 // 4 for x in range(84)]
            write_png(self.dir / f"drawn/{label}-{i}.png", page)
        found = self.json("predict run drawn")["predictions"]
        self.assertGreater(sum(one["label"] == Path(one["file"]).name[0] for one in found), 32)

        write_png(self.dir / "blank.png", [[255] * 50] * 50)
        (self.dir / "cut.png").write_bytes(next(self.dir.glob("drawn/*")).read_bytes()[:200])
        (self.dir / "empty").mkdir()
        for name in ["blank.png", "cut.png", "missing.png", "empty", "run/report.html"]:
            self.refused(1, f"predict run drawn {name}", name)

    def test_kaggle(self):
        header = ",".join(f"pixel{i}" for i in range(784))
        rows = [(label, ",".join(map(str, pixels))) for label, pixels in digits(500)]
        (self.dir / "kaggle").mkdir()
        (self.dir / "kaggle/train.csv").write_text(f"label,{header}\n" + "".join(f"{a},{b}\n" for a, b in rows[50:]))
        (self.dir / "kaggle/test.csv").write_text(f"{header}\n" + "".join(f"{b}\n" for _, b in rows[:50]))
        self.reel("train --model softmax --steps 100 --data kaggle --out run")

        printed = self.reel("predict run kaggle/test.csv")[0]
        self.reel("predict run kaggle/test.csv --out submission.csv")
        self.refused(1, "predict run kaggle/test.csv --out kaggle/train.csv", "--overwrite")
        self.assertEqual(printed, (self.dir / "submission.csv").read_text())
        self.assertEqual(printed, (self.dir / "run/predictions.csv").read_text())
        found = read_csv(self.dir / "submission.csv")
        self.assertEqual([row["ImageId"] for row in found], [str(i + 1) for i in range(50)])
        self.assertGreater(sum(int(row["Label"]) == label for row, (label, _) in zip(found, rows, strict=False)), 35)

    def test_names_stay_text(self):
        latin = os.fsdecode(b"caf\xe9")
        names = ["<script>", "=1+1", '@a,"b"\'', "-1", "\x1b[2J", "<img src=x onerror=a()>", latin]
        for number, name in enumerate(names):
            for i in range(12):
                stripe = [[255 * (x == number) for x in range(8)]] * 8
                write_png(self.dir / "<b>" / name / f"{i}.png", stripe)
        self.reel("train --model softmax --steps 30 --data <b> --out run")
        self.assertEqual(self.json("train --resume run --steps 40")["test_accuracy"], 1)

        page = Page((self.dir / "run/report.html").read_text())
        self.assertEqual(page.tags & {"script", "img", "b"}, set())
        self.assertTrue(page.links and all(link.startswith("data:") for link in page.links))
        for text in ["<script>", "=1+1", "<b>", names[5]]:
            self.assertIn(text, page.text)
        for command in ["eval run", "data info <b>", "predict run <b>"]:
            self.assertNotIn("\x1b", "".join(self.reel(command)))
        self.assertEqual(set(self.json("eval run")["classes"]), {*names[:-1], "caf\ufffd"})

        (self.dir / "=2+2.png").write_bytes((self.dir / "<b>/=1+1/0.png").read_bytes())
        self.reel("predict run =2+2.png <b> --out found.csv")
        rows = read_csv(self.dir / "found.csv")
        self.assertEqual((rows[0]["file"], rows[0]["label"]), ("'=2+2.png", "'=1+1"))
        self.assertEqual({row["label"] for row in rows}, {"'" + name if name[0] in "=@" else name for name in names})

    def test_export_keeps_classes_apart_and_inside_the_folder(self):
        header, *rows = BARS.read_text().splitlines(keepends=True)
        names = ["../../up", "a/b", "a_b"]
        (self.dir / "named.csv").write_text(header + "".join(names[int(row[0])] + row[1:] for row in rows))
        self.reel("data export named.csv --out out")
        self.assertEqual(len(list(self.dir.glob("out/*/*/*.png"))), len(rows))
        self.assertEqual(len(self.json("data info out")["classes"]), 3)


if __name__ == "__main__":
    unittest.main()
