import click
from click.shell_completion import get_completion_class


@click.command(short_help="Print a script for tab completion in your shell.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print a script that lets your shell complete commands, options and run names.

    \b
      eval "$(samerun completion bash)"     in ~/.bashrc
      eval "$(samerun completion zsh)"      in ~/.zshrc
      samerun completion fish | source      in ~/.config/fish/config.fish
    """
    if completion := get_completion_class(shell):
        print(completion(context.find_root().command, {}, "samerun", "_SAMERUN_COMPLETE").source())
