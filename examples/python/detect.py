"""Finds objects in several streams at once, and keeps each one's latest picture in stream-N.jpg.

pip install ./python torch transformers timm pillow
python detect.py URI_OR_FILE...
"""

import sys

import torch
from PIL import Image, ImageDraw
from transformers import AutoModelForObjectDetection

import gsthw

SIDE, LEAST_SCORE = 640, 0.8
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def picture_of(batch: gsthw.Frames, slot: int) -> Image.Image:
    """Undoes the normalisation and the letterbox, to have something to draw on."""
    pixels = torch.from_dlpack(batch)[slot].permute(1, 2, 0).cpu() * STD + MEAN
    square = Image.fromarray((255 * pixels).round().clamp(0, 255).byte().numpy())
    left, top, right, bottom = (round(side) for side in batch.to_picture(slot, (0, 0, SIDE, SIDE)))
    height, width = batch.picture_sizes[slot]
    return square.resize((right - left, bottom - top)).crop(
        (-left, -top, width - left, height - top)
    )


model = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
streams = gsthw.watch(
    sys.argv[1:], size=(SIDE, SIDE), fit="letterbox", dtype="float32", mean=MEAN, std=STD
)
with streams, torch.inference_mode():
    for batch in streams:
        found = model.to(batch.device)(torch.from_dlpack(batch))
        # The last class means that there is nothing. A box is its centre and its size, from 0 to 1.
        scores, labels = found.logits.softmax(2)[..., :-1].max(2)
        centres, sizes = (SIDE * found.pred_boxes).split(2, dim=2)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=2)

        for slot, stream in enumerate(batch.streams):
            picture, kept = picture_of(batch, slot), scores[slot] > LEAST_SCORE
            pen = ImageDraw.Draw(picture)
            for box, label in zip(boxes[slot, kept].tolist(), labels[slot, kept], strict=True):
                corners = batch.to_picture(slot, box)
                pen.rectangle(corners, outline="yellow", width=2)
                pen.text(corners[:2], model.config.id2label[int(label)], fill="yellow")
            picture.save(f"stream-{stream}.jpg")
