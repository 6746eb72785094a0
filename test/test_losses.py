import pytest
import torch
from torch.nn import functional

from fbocc_core.config.training import TrainingConfig
from fbocc_core.training import losses
from fbocc_core.training.optimiser import orthogonalise, rate_factor


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_on_hard_predictions_the_overlap_losses_are_one_minus_iou():
    truth, guess = (functional.one_hot(torch.randint(3, (500,)), 4).float() for _ in range(2))
    iou = ((truth * guess).sum(0) / torch.maximum(truth, guess).sum(0))[:3].mean()  # class 3 is absent
    torch.testing.assert_close(losses.lovasz(guess, truth), 1 - iou)
    torch.testing.assert_close(losses.soft_iou(guess, truth, torch.ones(500, 1)), 1 - iou)


def test_binary_focal_and_dice_match_their_formulas():
    logits, truth = torch.randn(200) * 3, torch.randint(2, (200,)).float()
    chances = logits.sigmoid()
    right = torch.where(truth > 0, chances, 1 - chances)
    torch.testing.assert_close(
        losses.binary_focal(logits, truth, torch.ones(200)), -((1 - right) ** 2 * right.log()).mean()
    )
    assert losses.dice(truth, truth, torch.ones(200)) == 0
    assert losses.dice(1 - truth, truth, torch.ones(200)) > 0.99


def test_focal_weighs_hard_voxels_more_and_unknown_ones_not_at_all():
    logits, labels = torch.randn(100, 5, requires_grad=True), torch.randint(5, (100,))
    weights = (torch.arange(100) < 50).float()
    loss = losses.focal(logits, labels, weights)
    right = logits.softmax(1)[range(100), labels][:50]
    assert loss > -((1 - right) ** 2 * right.log()).mean()
    loss.backward()
    assert logits.grad[:50].any(1).all()
    assert not logits.grad[50:].any()


def test_depth_is_averaged_over_valid_pixels_only():
    logits, distances, bins = torch.randn(6, 8), torch.arange(1.0, 9), torch.tensor([2.0, 5.5, 7, -1, -1, -1])
    torch.testing.assert_close(
        losses.depth(logits, bins, distances), losses.depth(logits[:3], bins[:3], distances)
    )
    assert losses.depth(logits[3:], bins[3:], distances) == 0
    assert losses.depth(50 * torch.eye(8), torch.arange(8.0), distances) < 1e-3


def test_losses_of_nothing_are_zero():
    nothing = torch.zeros(0, 5)
    assert losses.focal(nothing, torch.zeros(0, dtype=torch.long), torch.zeros(0)) == 0
    assert losses.lovasz(nothing, nothing) == losses.soft_iou(nothing, nothing, torch.zeros(0, 1)) == 0


def test_rare_classes_weigh_more():
    weights = losses.class_weights(torch.tensor([1000.0, 10, 0]))
    assert weights[0] < 1 < weights[1] < weights[2] < 20


def test_orthogonalising_evens_out_the_singular_values():
    torch.manual_seed(0)
    for matrix in (torch.randn(64, 24) * torch.logspace(-1, 0, 24), torch.randn(24, 200)):
        result = orthogonalise(matrix).float()
        values, (left, _, right) = torch.linalg.svdvals(result), torch.linalg.svd(matrix, False)
        assert 0.6 < values.min() <= values.max() < 1.25
        assert torch.cosine_similarity(result.flatten(), (left @ right).flatten(), 0) > 0.97


def test_the_rate_warms_up_and_decays():
    rates = [rate_factor(step, TrainingConfig(steps=10_000)) for step in (0, 250, 500, 5000, 9999)]
    assert rates == pytest.approx([0, 0.5, 1, 0.5, 0.01], abs=0.01)
