# What users ask for by name, besides `all`.


rule extract:
    """Every source, read."""
    input:
        call.target("extract"),
    localrule: True
    message:
        "Done"


rule prepare:
    """All that precedes training."""
    input:
        call.target("prepare"),
    localrule: True
    message:
        "Done"


for table in plan.targets:

    rule:
        name:
            table
        input:
            call.target(table),
        localrule: True
        message:
            "Done"
