# From a source's diagnoses to examples: results/private/{visits,datasets}/.


rule list_groups:
    """Say which conditions each code stands for. Local, since it may download the lists."""
    input:
        steps.list_groups.inputs,
    output:
        **steps.list_groups.outputs,
    log:
        steps.list_groups.log,
    priority: 100
    localrule: steps.list_groups.is_local
    conda:
        ENVIRONMENT
    threads: steps.list_groups.threads
    resources:
        **steps.list_groups.resources,
    params:
        **steps.list_groups.params,
    message:
        "Listing the code groups of {wildcards.source}"
    shell:
        steps.list_groups.command


rule list_patients:
    """Number the patients, and apply the source's own rules."""
    input:
        steps.list_patients.inputs,
    output:
        **steps.list_patients.outputs,
    log:
        steps.list_patients.log,
    localrule: steps.list_patients.is_local
    conda:
        ENVIRONMENT
    threads: steps.list_patients.threads
    resources:
        **steps.list_patients.resources,
    params:
        **steps.list_patients.params,
    message:
        "Listing the patients of {wildcards.source}"
    shell:
        steps.list_patients.command


rule group_diagnoses:
    """Turn one piece's codes into conditions."""
    input:
        steps.group_diagnoses.inputs,
    output:
        **steps.group_diagnoses.outputs,
    log:
        steps.group_diagnoses.log,
    localrule: steps.group_diagnoses.is_local
    conda:
        ENVIRONMENT
    threads: steps.group_diagnoses.threads
    resources:
        **steps.group_diagnoses.resources,
    params:
        **steps.group_diagnoses.params,
    message:
        "Grouping {wildcards.part} of {wildcards.source}"
    shell:
        steps.group_diagnoses.command


rule sequence_visits:
    """Put one shard of patients' conditions in order, as visits."""
    input:
        steps.sequence_visits.inputs,
    output:
        **steps.sequence_visits.outputs,
    log:
        steps.sequence_visits.log,
    localrule: steps.sequence_visits.is_local
    conda:
        ENVIRONMENT
    threads: steps.sequence_visits.threads
    resources:
        **steps.sequence_visits.resources,
    params:
        **steps.sequence_visits.params,
    message:
        "Sequencing shard {wildcards.shard} of {wildcards.source}"
    shell:
        steps.sequence_visits.command


rule select_patients:
    """Apply the cohort's rules and fix the split, before anything is fitted."""
    input:
        steps.select_patients.inputs,
    output:
        **steps.select_patients.outputs,
    log:
        steps.select_patients.log,
    localrule: steps.select_patients.is_local
    conda:
        ENVIRONMENT
    threads: steps.select_patients.threads
    resources:
        **steps.select_patients.resources,
    params:
        **steps.select_patients.params,
    message:
        "Selecting patients of {wildcards.source} with {wildcards.min_visits} visits"
    shell:
        steps.select_patients.command


rule cut_histories:
    """Cut each history into an input and a target."""
    input:
        steps.cut_histories.inputs,
    output:
        **steps.cut_histories.outputs,
    log:
        steps.cut_histories.log,
    localrule: steps.cut_histories.is_local
    conda:
        ENVIRONMENT
    threads: steps.cut_histories.threads
    resources:
        **steps.cut_histories.resources,
    params:
        **steps.cut_histories.params,
    message:
        "Building dataset {wildcards.dataset}"
    shell:
        steps.cut_histories.command
