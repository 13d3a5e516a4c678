"""What a recipe works with: the training data, and stages that are seeded, recorded and stored."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse

from cdrec.data.history import History
from cdrec.data.item_knowledge import ItemKnowledge
from cdrec.data.products import joined
from cdrec.errors import CdrecError
from cdrec.evaluation.cases import Cases
from cdrec.models.base import Model
from cdrec.training.checkpoints import Journal
from cdrec.training.loop import StopOn, run_stage
from cdrec.training.sampling import Sampler
from cdrec.training.settings import TrainingSettings
from cdrec.training.stage import EncoderOrigin, Stage
from cdrec.training.stage_cache import StageCache, put_stage, take_stage
from cdrec.training.weights import Weights, copy_weights, put_weights


@dataclass(eq=False)
class Trainer:
    """What a recipe trains with: the data that it may see, and its stages.

    A stage whose weights are already known is skipped, so running a recipe again rebuilds a stored model.
    """

    name: str
    history: History
    validation: list[Cases]  # none in a refit, whose history includes the validation events
    links: sparse.csr_array = field(repr=False)
    catalogue: ItemKnowledge = field(repr=False)
    seed: int
    device: torch.device
    weights: dict[str, Weights] = field(default_factory=dict)
    refit_epochs: Mapping[str, int] = field(default_factory=dict)
    choices: dict[str, dict[str, float]] = field(default_factory=dict)
    stages: dict[str, Stage] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)  # what reports must say about the run
    encoder: EncoderOrigin | None = None  # how its pre-trained encoder was made
    watch: Callable[[float], None] | None = None  # told the best validation score after each epoch
    stage_cache: StageCache | None = None
    diagnostics: dict[str, float] = field(default_factory=dict)  # stored with the run's metrics
    _replaying: bool = False
    _incomplete: set[str] = field(default_factory=set)
    _journal: Journal | None = None
    _fitted: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._reseed("")

    def _reseed(self, finished_stage: str) -> None:
        """Seed anew, so that what follows a stage draws the same whether it was trained or loaded."""
        self.rng = np.random.default_rng([self.seed, zlib.crc32(finished_stage.encode())])
        torch.manual_seed(self.rng.integers(2**63).item())

    def replay(self, weights: dict[str, Weights], incomplete: Iterable[str] = ()) -> None:
        """Load every stage from `weights`, and never train. What `incomplete` stages lack is computed."""
        self.weights = weights
        self._replaying = True
        self._incomplete = set(incomplete)

    def resume(self, journal: Journal) -> None:
        """Take over the stages that the journal holds, and add to it from here on."""
        self._journal = journal
        (self.weights, record) = journal.read()
        if record:
            self.stages = {name: Stage.of(stage) for name, stage in record["stages"].items()}
            self.choices, self.labels, self.diagnostics = (record[key] for key in ("choices", "labels", "diagnostics"))

    def _record(self) -> dict[str, Any]:
        """What a finished stage may have left here, and would not leave again when it is skipped."""
        stages = {name: asdict(stage) for name, stage in self.stages.items()}
        return {"stages": stages, "choices": self.choices, "labels": self.labels, "diagnostics": self.diagnostics}

    @property
    def has_links(self) -> bool:
        return self.links.nnz > 0

    def may_use_links(self, use_links: bool | None, cooccurrence: bool) -> bool:
        """Whether a model whose paper uses links gets them. Under a split by time, only on request."""
        if use_links and cooccurrence:
            raise CdrecError("Give --use-links or --cooccurrence, not both.")
        if use_links and self.catalogue.links.empty:
            raise CdrecError("This dataset has no item links. Prepare it with --meta or --links.")
        return not (cooccurrence or self.history.by_time) if use_links is None else use_links

    def use_links(self) -> sparse.csr_array:
        """The dataset's links among target items. They can reflect held-out purchases, so the run is labelled."""
        if not self.has_links:
            raise CdrecError("This dataset has no links among its target items. Prepare it with --meta or --links.")
        self.labels.append("item links")
        return self.links

    def use_all_links(self) -> list[sparse.csr_array]:
        """Each relation's links among both domains' pooled items, if there are any. The run is labelled likewise."""
        relations = self.catalogue.link_relations()
        self.labels += ["item links"] if relations else []
        return relations

    def remember(self, stage: str, compute: Callable[[], Weights], draws: bool = True) -> Weights:
        """Run a stage and keep its tensors with the run. This also serves stages without gradients.

        Unless it `draws` random numbers, those of later stages are as they would be without it.
        """
        if stage in self._incomplete:
            self.weights[stage] = compute() | self.weights.get(stage, {})
        if stage not in self.weights:
            if self._replaying:
                raise CdrecError(f"The run has no weights for stage {stage!r}. Is this the recipe that trained it?")
            self.weights[stage] = {name: tensor.detach().cpu().contiguous() for name, tensor in compute().items()}
            if self._journal:
                self._journal.add(len(self.weights), stage, self.weights[stage], self._record())
        if draws:
            self._reseed(stage)
        return self.weights[stage]

    def choose(self, stage: str, compute: Callable[[], dict[str, float]]) -> dict[str, float]:
        """Like `remember`, for numbers that are chosen on the validation cases. A refit keeps the first choice."""

        def as_tensors() -> Weights:
            if stage not in self.choices:
                self.choices[stage] = compute()
            self.diagnostics |= self.choices[stage]
            return {name: torch.tensor(value, dtype=torch.float64) for name, value in self.choices[stage].items()}

        return {name: tensor.item() for name, tensor in self.remember(stage, as_tensors).items()}

    def ignore_source(self) -> None:
        """Drop the source's rows from the history and the validation cases."""
        self.history = self.history.without_source()
        self.validation = [cases.without_source() for cases in self.validation if cases.domain == "target"]

    def join_products(self) -> None:
        """Add to the target the sources' events on its products, so that a product's node has all of its edges."""
        self.history = joined(self.history)

    def cases_for(self, model: Model) -> list[Cases]:
        return [cases for cases in self.validation if cases.domain in model.domains]

    def fit[AnyModel: Model](
        self,
        model: AnyModel,
        sampler: Sampler | None,
        settings: TrainingSettings,
        stage: str = "train",
        stop_on: StopOn | None = None,
        shareable: bool = False,
    ) -> AnyModel:
        """Train with early stopping on the validation cases, or on other cases or the "loss".

        Without a sampler, an epoch is the model's `solve_epoch`.
        A stage is `shareable` among a study's runs if the model's attributes and the schedule hold all its settings.
        """
        if stage in self._fitted:
            raise CdrecError(f"The recipe trains two stages named {stage!r}. Give `fit` a distinct `stage` for each.")
        self._fitted.add(stage)

        def train() -> Weights:
            label = f"{self.name} {stage}"
            schedule = settings
            rule: StopOn | None = stop_on or self.cases_for(model)
            if self.refit_epochs:
                label = f"{label} (refit)"
                schedule = replace(settings, epochs=self.refit_epochs[stage])
                rule = None
            place = None
            if shareable and self.stage_cache:
                place = self.stage_cache.place(model, schedule, self.rng, stage, rule is None, self.device.type)
            if place and (cached := take_stage(place)):
                self.stages[stage], weights = cached
                return weights
            watch = None if stop_on else self.watch
            checkpoint = self._journal.checkpoint(stage) if self._journal else None
            self.stages[stage] = run_stage(
                model, sampler, schedule, rule, self.rng, self.device, label, watch, checkpoint
            )
            weights = copy_weights(model)
            if place:
                put_stage(place, self.stages[stage], weights)
            return weights

        put_weights(model.to(self.device), self.remember(stage, train))
        return model
