from .annotations import Annotations as Annotations
from .errors import HistobridgeError as HistobridgeError
from .errors import InputError as InputError
from .errors import OutputError as OutputError
from .errors import UsageError as UsageError
