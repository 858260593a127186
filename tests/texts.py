"""Made-up support tickets."""

import numpy as np
import pandas as pd

TOPICS = {
    "billing": ["invoice", "refund", "charged", "receipt", "payment"],
    "delivery": ["parcel", "courier", "arrived", "tracking", "shipping"],
    "login": ["password", "locked", "username", "reset", "account"],
}
FILLER = "my the is not please help again today why still was for with about very late wrong new old you".split()  # noqa: SIM905


def tickets(rows=300, seed=0, topics=TOPICS, filler=FILLER, space=" "):
    """Each text has two words of its topic among filler."""
    random = np.random.default_rng(seed)
    labels = random.choice(list(topics), rows)
    words = ([*random.choice(topics[label], 2), *random.choice(filler, random.integers(3, 9))] for label in labels)
    return pd.DataFrame({"text": [space.join(random.permutation(each)) for each in words], "topic": labels})
