# From pre-trained weights to results/{shareable,private}/figures/.


rule draw_conditions:
    """Map the conditions' embeddings, and list their neighbours."""
    input:
        steps.draw_conditions.inputs,
    output:
        **steps.draw_conditions.outputs,
    log:
        steps.draw_conditions.log,
    localrule: steps.draw_conditions.is_local
    conda:
        ENVIRONMENT
    threads: steps.draw_conditions.threads
    resources:
        **steps.draw_conditions.resources,
    params:
        **steps.draw_conditions.params,
    message:
        "Drawing the conditions of {wildcards.dataset}/{wildcards.model}"
    shell:
        steps.draw_conditions.command


rule draw_attention:
    """Show one patient's attention. It is private unless the patient is generated."""
    input:
        steps.draw_attention.inputs,
    output:
        **steps.draw_attention.outputs,
    log:
        steps.draw_attention.log,
    localrule: steps.draw_attention.is_local
    conda:
        ENVIRONMENT
    threads: steps.draw_attention.threads
    resources:
        **steps.draw_attention.resources,
    params:
        **steps.draw_attention.params,
    message:
        "Drawing the attention of {wildcards.dataset}/{wildcards.model}"
    shell:
        steps.draw_attention.command
