import json

import pytest

from kernwatch.formats.entries import ImportOptions
from kernwatch.formats.reading import read_entries


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """The checked entries of a file, given as bytes, text or a JSON document."""
    path = tmp_path_factory.mktemp("imports") / "file"

    def read(format_name, content, **options):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_entries(path, format_name, ImportOptions(**options)))

    return read
