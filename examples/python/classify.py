"""Says what a video shows, by a ResNet-50's mean opinion of 16 frames.

pip install ./python torch transformers
python classify.py VIDEO
"""

import sys

import torch
from transformers import AutoModelForImageClassification

import gsthw

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

video = gsthw.Video(
    sys.argv[1], size=(224, 224), fit="crop", dtype="float32", mean=IMAGENET_MEAN, std=IMAGENET_STD
)
frames = torch.from_dlpack(video[[len(video) * step // 16 for step in range(16)]])

model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").to(frames.device)
with torch.inference_mode():
    best = model(frames).logits.softmax(1).mean(0).topk(3)
for share, label in zip(best.values.tolist(), best.indices.tolist(), strict=True):
    print(f"{share:4.0%} {model.config.id2label[label]}")
