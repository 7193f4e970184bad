"""Regular expressions for the conventional names of id and annotation columns."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

SAMPLE_IDS = (
    "ccle cell line name|ccle name|ccle id|cell line name|cell name|cell line|cellline|cell lines"
    "|cell|line|primary cell line name|stripped cell line name|cosmic id|cosmic identifier"
    "|depmap id|model id|modelid|sanger model id|sample id|sample name|samples|sample|patient id"
    "|cell id|cell line id"
)
DRUG_IDS = (
    "nsc|nsc number|drug name|drugname|compound|compound name"
    "|cpd name|drug|agent|treatment|inhibitor|name|drug id"
)
GENE_SYMBOLS = (
    "gene symbol|gene symbols|genesymbol|symbol|hugo symbol|hgnc symbol|gene name|identifier"
    "|pr gene symbol|hugo gene symbol|external gene name|approved symbol|gene names|gene short name"
    "|feature name|\\w+ ?gene ?symbols?"
)
GENE_IDS = "id ref|probe id|probe|probes|probe set|probe set id|probeset|gene id|geneid|gene|genes"
FEATURE_NAMES = (
    rf"{GENE_SYMBOLS}|(\w+ )?genes?|assay( name)?|target( name)?|detector( name)?|analyte"
    rf"|(\w+ )?(protein|metabolite|marker|feature|mirna|transcript) ?(name|id|group)?s?|{GENE_IDS}"
    "|entrez.*|uniprot.*|variable"
)
GENE_ANNOTATIONS = (
    "(entrez|ensembl|ncbi|hgnc|uniprot) ?(gene)? ?(ids?)?|chr|chrom|chromosome( "
    "\\w+)?|start|end|stop|strand|position|length|gene "
    "(length|title|type|id)|cytoband|refseq.*|description|annotation|gi|platform "
    "\\w+|(unigene|genbank|nucleotide|go) \\w+( id)?|pubchem.*|total (experiments|after "
    "quality.*|probes)"
)
SAMPLE_ANNOTATIONS = (
    "type|class|label|tissue( of origin)?|group|batch|age|sex|gender|cosmic id|passage|replicate"
)
SUMMARIES = "total|totals|grand total|sum|mean|average|median|stdev"
REPLICATES = (
    r"((bio|tech)\w* )?(rep|repl|replicate|repeat|plate|well|run|trial|experiment|exp|expid)"
    r"( (id|no|nr|num|number))?"
)

_SAMPLE_LIKE = re.compile(r"GSM\d+.*|TCGA[-.]\w\w[-.].*|ACH[-.]\d+|SIDM\d+|[SED]RR\d+.*|.*\.bam")
_GENE_LIKE = re.compile(
    r"(?:ENS[A-Z]*[GT]\d{6,}|ILMN_\d+|A_\d+_P\d+|AFFX-|[NX]M_\d+).*|.*_(?:at|st)|.+ \(\d+\)"
)
_COMMON_GENES = frozenset(
    "ACTB GAPDH TP53 EGFR MYC VIM KRT18 KRT8 CD44 CDH1 FN1 ANXA1 LGALS1 S100A4 CAV1 SPARC A1BG A2M "
    "AAAS AACS ABCB1 ABCC1 ABL1 JAK1 STAT1 CCND1 CDKN2A GSTP1 TGFBI ALDH1A1".split()
)


def find_columns(header: Sequence[str], names: str) -> list[int]:
    """Return the columns that have one of the ``|``-separated names, in the order of the names.

    Examples
    --------
    >>> find_columns(["Probe id c", "Gene.Symbol", "MCF7"], GENE_SYMBOLS)
    [1]
    """
    pattern = _compile_names(names)
    matches = [
        (pattern.fullmatch(_normalize_name(name)), column) for column, name in enumerate(header)
    ]
    ranked = [(int(str(match.lastgroup)[1:]), column) for match, column in matches if match]
    return [column for _, column in sorted(ranked)]


def is_id_name(name: str) -> bool:
    """Return whether ``name`` is a conventional name for a column of sample ids."""
    return is_named(
        name, SAMPLE_IDS + r"|id|sampleid|patient|subject|[\w ]+ (id|identifier|barcode)"
    )


def is_class_name(name: str) -> bool:
    """Return whether ``name`` is a conventional name for a column of classes."""
    return name.lower().endswith(("type", "class", "label"))


def has_gene_names(labels: Iterable[str]) -> bool:
    """Return whether ``labels`` are mostly gene or probe ids, or include common symbols."""
    names = list(labels)
    n_ids = sum(bool(_GENE_LIKE.fullmatch(name)) for name in names[:200])
    return n_ids > len(names[:200]) / 2 or len(_COMMON_GENES.intersection(names)) >= 2


def has_sample_accessions(labels: Sequence[str]) -> bool:
    """Return whether ``labels`` are mostly sample accessions."""
    return sum(bool(_SAMPLE_LIKE.fullmatch(name)) for name in labels[:200]) > len(labels[:200]) / 2


def is_named(name: str, names: str) -> bool:
    """Return whether ``name`` matches one of the patterns in ``names``."""
    return bool(_compile_names(names).fullmatch(_normalize_name(name)))


@lru_cache(1 << 18)
def _normalize_name(name: str) -> str:
    # CellMiner appends footnote letters, but "drug a" is a name.
    name = re.sub(r"(?<![Dd]rug)(?<!ompound)(?<!ample) [a-h]$", "", name)
    return re.sub(r"[\W_]+", " ", name.replace("µ", "u").replace("μ", "u")).strip().lower()


@cache
def _compile_names(names: str) -> re.Pattern[str]:
    alternatives: list[str] = []
    for part in names.split("|"):
        if alternatives and alternatives[-1].count("(") > alternatives[-1].count(")"):
            part = f"{alternatives.pop()}|{part}"
        alternatives.append(part)
    groups = "|".join(f"(?P<n{rank}>{name})" for rank, name in enumerate(alternatives))
    return re.compile(groups)
