"""MIFN: a flow of behaviour between the domains, and a flow of knowledge over linked items and categories.

Ma et al., "Mixed Information Flow for Cross-domain Sequential Recommendations", TKDD 2022.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.models.sequence import Shape
from cdrec.models.sequential.mifn import MIFN
from cdrec.models.sequential.subgraphs import KnowledgeGraph, cooccurrence_relation, flow_learners
from cdrec.nn.sparse import packed, unpacked
from cdrec.runs.script import main
from cdrec.training.sampling import SequenceSampler
from cdrec.training.settings import SEQUENCE_SEARCH, Option, PaperLinks, SequenceEncoder, SequenceSettings
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(SequenceSettings):
    encoder: SequenceEncoder = "attention"
    nodes: Annotated[int, Option("Most nodes in the subgraph of an input.", 2, 2000)] = 100
    graph_targets: Annotated[float, Option("Targets of a sequence that get a subgraph, in an epoch.", 0.01)] = 1.0
    use_links: PaperLinks = None
    cooccurrence: Annotated[bool, Option("Link items by training co-occurrence even if the dataset has links.")] = False

    needs_source = True


SEARCH = SEQUENCE_SEARCH


def train(trainer: Trainer, settings: Settings) -> MIFN:
    history = trainer.history
    categories = trainer.catalogue.memberships()
    if trainer.may_use_links(settings.use_links, settings.cooccurrence) and (links := trainer.use_all_links()):
        graph = KnowledgeGraph(links, categories)
    else:
        relation = trainer.remember("cooccurrence", lambda: packed(cooccurrence_relation(history)), draws=False)
        graph = KnowledgeGraph([unpacked(relation)], categories, flow_learners(history))
        trainer.labels.append("co-occurrence graph")
    shape = Shape.of(settings)
    model = MIFN(history, shape, settings.encoder, graph, nodes=settings.nodes, graph_targets=settings.graph_targets)
    trainer.diagnostics["links_across_domains"] = graph.crossing_share(model.n_source, model.n_items)
    for cases in trainer.validation:
        share = model.share_in_subgraph(cases.held_out, cases.domain, cases.history)
        trainer.diagnostics[f"{cases.domain}_validation_items_in_subgraph"] = share
    return trainer.fit(model, SequenceSampler(trainer.history, settings.max_length), settings)


if __name__ == "__main__":
    main(__name__)
