"""Each command's summary. Its module has its name, with `_` for `-`."""

COMMANDS = {
    "init": "Make a folder that holds the quickstart.",
    "doctor": "Check this machine and the providers' credentials.",
    "simulate": "Run a Flower app with many clients, in worker processes or on Ray.",
    "sweep": "Run a study's trials, or go on with them, and report.",
    "validate": "Find a scenario's mistakes, with no credentials or network.",
    "render": "Write the inventory and playbooks, with no machine.",
    "plan": "Show the machines, price, stock and quota; create nothing.",
    "deploy": "Get the hosts, then prepare, launch and finalize.",
    "status": "Show the hosts, their deadline and what is billing.",
    "ssh": "Open a shell, run a command or forward a port on hosts.",
    "logs": "Print or follow Flower's logs on the hosts.",
    "report": "Write an HTML page of one run, or compare several.",
    "export": "Log runs to MLflow or TensorBoard.",
    "rerun": "Run again from a results folder alone, and compare.",
    "extend": "Move the deployment's deadline.",
    "destroy": "Free the scenario's hosts.",
    "gc": "List what e2cfl made at the providers; remove what expired.",
    "get-output-dir": "Print the latest results folder.",
    "layers-services": "Get the hosts, and run nothing.",
    "workflow": "Run one phase on the hosts.",
    "finalize": "Run the finalize phase.",
    "network": "Apply the link rules.",
    "edit": "Open the scenario's files in your editor.",
    "services": "List, add or remove user-defined services.",
    "schema": "Print the JSON Schema of a scenario file.",
    "local-slurm": "Start a Slurm cluster on this machine, to try that provider.",
    "completion": "Print a shell's completion script.",
}
# E2Clab's names.
ALIASES = {"check-configuration": "validate", "check-testbeds": "doctor"}
