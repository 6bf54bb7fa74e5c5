import json

import pytest

from gateway.http.api.bodies import parsed_size
from gateway.http.api.errors import ApiError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_body_counts_as_its_values_and_not_as_the_punctuation_in_its_text(encoding):
    def size_of(body):
        return parsed_size(json.dumps(body, ensure_ascii=False).encode(encoding), 1000)

    assert size_of([{}] * 400) > 4 * size_of("{}, " * 400)
    assert size_of({"text": '• "a", [{' * 2000})
    for body in ([{}] * 600, [""] * 5000, dict.fromkeys(map(str, range(1001)), "")):
        with pytest.raises(ApiError, match="limit of 1,000 JSON values"):
            size_of(body)
