"""The table of kinds."""

from marginserve.core.features.categories import Categories
from marginserve.core.features.kind import Kind
from marginserve.core.features.numbers import Numbers
from marginserve.core.features.sparse import SparseNumbers
from marginserve.core.features.text import Texts

# Their columns stand in a vector in this order.
KINDS: dict[str, type[Kind]] = {kind.key: kind for kind in (Numbers, Categories, Texts, SparseNumbers)}
