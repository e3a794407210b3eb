# From a cohort's notes to words and their vectors: results/private/cohorts/<cohort>/<cleaner>/.


rule clean_notes:
    """Apply one paper's cleaning recipe."""
    input:
        steps.clean_notes.inputs,
    output:
        **steps.clean_notes.outputs,
    log:
        steps.clean_notes.log,
    localrule: steps.clean_notes.is_local
    conda:
        ENVIRONMENT
    threads: steps.clean_notes.threads
    resources:
        **steps.clean_notes.resources,
    params:
        **steps.clean_notes.params,
    message:
        "Cleaning {wildcards.cohort} as {wildcards.cleaner} does"
    shell:
        steps.clean_notes.command


rule build_vocabulary:
    """List the words of the training notes."""
    input:
        steps.build_vocabulary.inputs,
    output:
        **steps.build_vocabulary.outputs,
    log:
        steps.build_vocabulary.log,
    localrule: steps.build_vocabulary.is_local
    conda:
        ENVIRONMENT
    threads: steps.build_vocabulary.threads
    resources:
        **steps.build_vocabulary.resources,
    params:
        **steps.build_vocabulary.params,
    message:
        "Building vocabulary {wildcards.cohort}/{wildcards.cleaner}/{wildcards.vocabulary}"
    shell:
        steps.build_vocabulary.command


rule fit_embedding:
    """Train CBOW vectors."""
    input:
        steps.fit_embedding.inputs,
    output:
        **steps.fit_embedding.outputs,
    log:
        steps.fit_embedding.log,
    localrule: steps.fit_embedding.is_local
    conda:
        ENVIRONMENT
    threads: steps.fit_embedding.threads
    resources:
        **steps.fit_embedding.resources,
    params:
        **steps.fit_embedding.params,
    message:
        "Fitting {wildcards.cohort}/{wildcards.cleaner}/{wildcards.embedding} (log: {log})"
    shell:
        steps.fit_embedding.command
