"""What `marginserve train` and `predict` replace. LinearSVC has its default loss, which is its quickest."""

import sys

import joblib
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

job, file, saved = sys.argv[1:]
frame = pd.read_csv(file)
labels = frame.pop("label")
if job == "train":
    codes = pd.factorize(labels, sort=True)[0]
    train, test, train_labels, test_labels = train_test_split(frame, codes, test_size=0.2, stratify=codes)
    pipeline = make_pipeline(StandardScaler(), LinearSVC()).fit(train, train_labels)
    print(pipeline.score(test, test_labels))
    joblib.dump(pipeline, saved)
else:
    pipeline = joblib.load(saved)
    score, norm = pipeline.decision_function(frame), np.linalg.norm(pipeline[-1].coef_)
    columns = {"label": np.where(score >= 0, "yes", "no"), "sign": np.where(score >= 0, 1, -1), "score": score}
    columns |= {"distance_to_boundary": score / norm, "distance_to_margin": (np.abs(score) - 1) / norm}
    pd.DataFrame(columns).to_csv(sys.stdout, index=False)
