# From scores, through results/mlflow/, to results/shareable/tables/. Only these rules open MLflow.


rule track:
    """Import a table's runs into MLflow."""
    input:
        steps.track.inputs,
    output:
        **steps.track.outputs,
    log:
        steps.track.log,
    localrule: steps.track.is_local
    conda:
        ENVIRONMENT
    threads: steps.track.threads
    resources:
        **steps.track.resources,
    params:
        **steps.track.params,
    message:
        "Importing the runs of table {wildcards.table} into MLflow"
    shell:
        steps.track.command


rule tabulate:
    """Query MLflow for those runs, and write the table."""
    input:
        steps.tabulate.inputs,
    output:
        **steps.tabulate.outputs,
    log:
        steps.tabulate.log,
    localrule: steps.tabulate.is_local
    conda:
        ENVIRONMENT
    threads: steps.tabulate.threads
    resources:
        **steps.tabulate.resources,
    params:
        **steps.tabulate.params,
    message:
        "Writing table {wildcards.table}"
    shell:
        steps.tabulate.command


rule deliver:
    """Send the same runs and tables to the server at `tracking.uri`."""
    input:
        steps.deliver.inputs,
    output:
        **steps.deliver.outputs,
    log:
        steps.deliver.log,
    localrule: steps.deliver.is_local
    conda:
        ENVIRONMENT
    threads: steps.deliver.threads
    resources:
        **steps.deliver.resources,
    params:
        **steps.deliver.params,
    message:
        "Sending table {wildcards.table} and its runs to the MLflow server"
    shell:
        steps.deliver.command
