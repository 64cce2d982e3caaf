import json
import shutil

import pytest

WORDS = ["the", "film", "was", "good", "bad", "very", "long"]
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSPUR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Tiny networks with random weights, in folders as `save_pretrained` writes them."""
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    root = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    vocabulary = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(root / "bert")
    bert = transformers.BertConfig(vocab_size=len(vocabulary), max_position_embeddings=16, **TINY)
    transformers.BertModel(bert).save_pretrained(root / "bert")
    vit = transformers.ViTConfig(image_size=16, patch_size=4, initializer_range=0.5, **TINY)
    transformers.ViTForImageClassification(vit).save_pretrained(root / "vit")
    resnet = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1])
    transformers.ResNetModel(resnet).save_pretrained(root / "resnet")
    processor = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4], "size": 16, "resample": 2}
    for name in ("vit", "resnet"):
        (root / name / "preprocessor_config.json").write_text(json.dumps(processor))
    return root


@pytest.fixture
def bert(models, tmp_path):
    return shutil.copytree(models / "bert", tmp_path / "bert")
