import sys

import numpy as np
import pytest
from PIL import Image
from skimage import data

from akt_pmil.features import PretrainedFeatures


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers", reason="needs the deep extra")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[deep\]"):
        PretrainedFeatures().transform([data.coffee()])


def test_dinov2_agrees_with_its_own_processor(transformers):
    photo = np.asarray(Image.fromarray(data.astronaut()).resize((448, 448)))
    name = "facebook/dinov2-small"
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(
        photo, size={"height": 224, "width": 224}, do_center_crop=False, return_tensors="pt"
    )
    states = transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state[0].detach()
    np.testing.assert_allclose(PretrainedFeatures().transform([photo])[0], states[0], atol=0.1)
    cells = states[1:].reshape(4, 4, 4, 4, 384).mean(dim=(1, 3)).reshape(16, 384)
    np.testing.assert_allclose(PretrainedFeatures(grid=4).transform([photo])[0], cells, atol=0.1)
    (both,) = PretrainedFeatures(pooling="class+mean").transform([photo])
    np.testing.assert_allclose(both, np.hstack([states[0], cells.mean(dim=0)]), atol=0.1)


@pytest.mark.usefixtures("transformers")
def test_a_batch_gives_each_photo_its_own_vector(tmp_path):
    photos = [data.coffee(), tmp_path / "gone.jpg", data.camera(), data.chelsea()]
    network = PretrainedFeatures(size=56)
    vectors, skipped = network.transform_readable(photos)
    assert list(skipped) == [1]
    alone = [network.transform([photos[row]])[0] for row in (0, 2, 3)]
    np.testing.assert_allclose(vectors, alone, atol=1e-3)


def test_siglip_agrees_with_its_own_processor(transformers):
    photo, texts = np.asarray(Image.fromarray(data.chelsea()).resize((448, 448))), ["A cat", "sky"]
    name = "google/siglip-base-patch16-224"
    inputs = transformers.AutoProcessor.from_pretrained(name)(
        images=photo, text=texts, padding="max_length", return_tensors="pt"
    )
    output = transformers.AutoModel.from_pretrained(name).requires_grad_(False)(**inputs)
    network = PretrainedFeatures(name, pooling="text")
    np.testing.assert_allclose(network.transform([photo]), output.image_embeds, atol=0.01)
    np.testing.assert_allclose(network.transform_text(texts), output.text_embeds, atol=1e-4)


@pytest.mark.usefixtures("transformers")
def test_what_a_network_cannot_do_is_named():
    with pytest.raises(ValueError, match="dinov2-small has no text half"):
        PretrainedFeatures(pooling="text").transform([data.coffee()])
    with pytest.raises(ValueError, match="choose one"):
        PretrainedFeatures(grid=2, pooling="class+mean").transform([data.coffee()])


@pytest.mark.usefixtures("transformers")
def test_the_cell_most_like_a_cat_is_where_the_cat_is():
    collage = np.repeat(data.grass()[..., None], 3, axis=2)
    collage[:256, 256:] = data.chelsea()[20:276, 100:356]
    cells = PretrainedFeatures(grid=2)
    bag, cat = cells.transform([collage, data.chelsea()])
    assert (bag @ cat.mean(axis=0)).argmax() == cells.regions(collage)[10, -10]


def test_a_folder_holds_a_convolutional_model_and_changes_to_it_are_noticed(transformers, tmp_path):
    Image.fromarray(data.coffee()).save(tmp_path / "photo.jpg")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ConvNextImageProcessor().save_pretrained(tmp_path / "model")
    vectors = []
    for _ in range(2):
        transformers.ResNetModel(config).save_pretrained(tmp_path / "model")
        vectors += [*PretrainedFeatures(tmp_path / "model").transform([tmp_path / "photo.jpg"])]
    (bag,) = PretrainedFeatures(tmp_path / "model", grid=2).transform([tmp_path / "photo.jpg"])
    np.testing.assert_allclose(bag.mean(axis=0), vectors[1], atol=1e-4)
    assert not np.allclose(*vectors)
    with pytest.raises(OSError, match="cannot load the vision model"):
        PretrainedFeatures(tmp_path).transform([data.coffee()])
