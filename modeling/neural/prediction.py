"""Load a finished run, and predict labels and explanations with it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from modeling.errors import InvalidInputError
from modeling.messages import _
from modeling.neural.backbones import load_backbone
from modeling.neural.batching import iter_padded_batches
from modeling.neural.devices import get_kv_cache_budget, select_device, translate_memory_errors
from modeling.neural.dual_head import DualHead, Example
from modeling.neural.features import BackboneFeatureCache, InvalidRecordingError
from modeling.neural.generation import Completion, generate_batch, run_prefill
from modeling.neural.kv_cache import compute_bytes_per_position
from modeling.records import Prediction, Progress, Sample
from modeling.runs import WEIGHTS_FILE_NAME, Run, read_run
from modeling.text import stated_category

# The paper's explanations average 562 Chinese characters, each of up to three byte-level tokens.
MAX_NEW_TOKENS = 2048


class Predictor:
    def __init__(self, run: Run, model: DualHead, feature_cache: BackboneFeatureCache) -> None:
        self.run, self.model, self.feature_cache = run, model, feature_cache

    def __call__(self, audio: str | Path, *, task: str = "", language: str = "zh") -> Prediction:
        """Return the prediction for one audio file. Raise InvalidRecordingError if it is unusable."""
        path = Path(audio)
        sample = Sample(
            id=path.name, participant="", audio=path, task=task, language=language, classes=self.run.classes
        )
        [prediction] = self.predict([sample])
        if prediction.error:
            raise InvalidRecordingError(prediction.error)
        return prediction

    def predict(
        self,
        samples: Iterable[Sample],
        *,
        max_new_tokens: int | None = None,
        explain: bool = True,
        on_progress: Callable[[Progress], object] = lambda progress: None,
    ) -> Iterator[Prediction]:
        """Yield one prediction per sample, in order of completion.

        `sample.label` and `sample.target` are never read. A generation-only run ignores `explain`,
        because its label is extracted from the explanation.
        """
        if max_new_tokens is None:
            max_new_tokens = max(MAX_NEW_TOKENS, self.run.longest_target * 3 // 2)
        if max_new_tokens < 1:
            raise InvalidInputError(
                _("max_new_tokens must be 1 or more, but is %(value)s.") % {"value": max_new_tokens}
            )
        settings, samples = self.run.settings, list(samples)
        explain = settings.generates and (explain or not settings.classifies)

        with translate_memory_errors():
            examples = []
            for index, sample in enumerate(samples):
                on_progress(Progress("features", index, len(samples)))
                try:
                    examples.append(self._create_example(sample))
                except InvalidRecordingError as error:
                    yield Prediction(sample.id, error=str(error))

            error_count = len(samples) - len(examples)
            on_progress(Progress("predicting", error_count, len(samples)))
            results = (
                self._generate_completions(examples, max_new_tokens)
                if explain
                else ((example, run_prefill(self.model, example), None) for example in examples)
            )
            for completed_count, (example, state, completion) in enumerate(results, error_count + 1):
                yield self._create_prediction(example.sample, state, completion)
                on_progress(Progress("predicting", completed_count, len(samples)))

    def _create_example(self, sample: Sample) -> Example:
        # The prompt of a two-class run lists two classes, as in training, even for a three-class corpus.
        sample = replace(sample, classes=tuple(c for c in self.run.classes if c in sample.classes))
        load_features = self.feature_cache.prepare_features(sample)
        example = self.model.create_example(sample, load_features, with_target=False)
        if example.length > self.model.backbone.max_positions:
            raise InvalidRecordingError(
                _("The recording needs %(length)s positions, and the model has %(limit)s. Split it.")
                % {"length": example.length, "limit": self.model.backbone.max_positions}
            )
        return example

    def _generate_completions(
        self, examples: list[Example], max_new_tokens: int
    ) -> Iterator[tuple[Example, Tensor, Completion | None]]:
        max_new_tokens = min(max_new_tokens, self.model.backbone.max_positions)
        capacity = get_kv_cache_budget(self.model.device) // compute_bytes_per_position(self.model.decoder)
        for batch in iter_padded_batches(examples, lambda example: example.length + max_new_tokens, capacity):
            yield from generate_batch(self.model, batch, max_new_tokens)

    @torch.inference_mode()
    def _create_prediction(self, sample: Sample, state: Tensor, completion: Completion | None) -> Prediction:
        # Truncation inside a multi-token character leaves U+FFFD at the end of the decoded text.
        explanation = (
            self.model.backbone.detokenize(completion.tokens).strip().rstrip("\ufffd") if completion else None
        )
        stated_label = stated_category(explanation) if explanation else None
        is_truncated = bool(completion and completion.is_truncated)
        logits = self.model.compute_class_logits(state[None], [sample])
        if logits is None:
            valid_label = stated_label if stated_label in sample.classes else None
            return Prediction(sample.id, None, valid_label, explanation, is_truncated)
        pairs = zip(self.run.classes, logits[0].double().softmax(0).tolist(), strict=True)
        probabilities = {label: probability for label, probability in pairs if label in sample.classes}
        label = max(probabilities, key=probabilities.__getitem__)
        return Prediction(
            sample.id, probabilities, label, explanation, is_truncated, stated_label not in (None, label)
        )


@translate_memory_errors()
def load(folder: str | Path, *, models: Mapping[str, str] | None = None) -> Predictor:
    """Load the run in `folder` and merge its adapter. `models` overrides the stored model paths, by role."""
    run = read_run(folder)
    settings = replace(run.settings, models={**run.settings.models, **(models or {})})
    try:
        weights = load_file(Path(folder, WEIGHTS_FILE_NAME))
    except (OSError, SafetensorError) as error:
        raise InvalidInputError(
            _("The run's weights in %(path)s are missing or damaged.")
            % {"path": Path(folder, WEIGHTS_FILE_NAME)}
        ) from error
    device, dtype = select_device()
    model = DualHead(load_backbone(settings, device, dtype), settings, run.classes)
    model.set_trainable_weights(weights)
    model.peft_model.merge_and_unload()
    return Predictor(run, model.requires_grad_(False), BackboneFeatureCache(settings, device, dtype))
