"""examples/serve.py, against `transformers`. It is here because that needs PyTorch."""

import runpy
from pathlib import Path

import pytest
import transformers

example = runpy.run_path(str(Path(__file__).parents[2] / "examples/serve.py"))
Request, REQUESTS = example["Request"], example["REQUESTS"]


def test_greedy_text_is_that_of_transformers_and_no_request_feels_its_company():
    server = example["Server"]()
    # The second prompt takes two chunks.
    greedy = [Request(it.prompt, new_tokens=12, temperature=0) for it in REQUESTS[::4]]
    together = dict(server.serve([*REQUESTS, *greedy]))

    model = transformers.AutoModelForCausalLM.from_pretrained(example["MODEL"])
    for request in greedy:
        prompt = transformers.BatchEncoding(
            {"input_ids": [server.tokenizer.encode(request.prompt).ids]}, tensor_type="pt"
        )
        expected = model.generate(**prompt, max_new_tokens=12, do_sample=False, pad_token_id=0)
        assert together[request] == expected[0, -12:].tolist()

    assert together[REQUESTS[1]][:12] != together[REQUESTS[2]]
    for company in REQUESTS[:1:-1], REQUESTS[1:2]:
        assert dict(server.serve(company)).items() <= together.items()
    with pytest.raises(ValueError, match="invalid setting"):
        list(server.serve([Request("Hello", top_p=2)]))
