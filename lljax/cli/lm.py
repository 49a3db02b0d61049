"""`lljax lm`: teaching a language model from files, and asking, scoring and exporting it."""

import argparse
import json
import sys
from typing import Any

import lljax
from lljax.cli import commands
from lljax.cli.commands import one_line
from lljax.errors import harmless, require
from lljax.packaged import LANGUAGE_MODEL

_EXAMPLES = "a table or JSON Lines of prompt and response, or messages, or text; or a .txt or .md"
_SCORES = {"exact_match": "exact match", "rouge_l": "ROUGE-L", "token_accuracy": "token accuracy"}


def add_to(subparsers: argparse._SubParsersAction) -> None:
    add = commands.group(subparsers, "lm", "fine-tune a language model without losing what it knew")

    def command(name: str, action: commands.Action, about: str) -> argparse.ArgumentParser:
        parser = add(name, action, about)
        parser.add_argument("folder", metavar="FOLDER", help="the model's folder")
        if name in ("learn", "eval"):
            parser.add_argument("file", metavar="FILE", help=_EXAMPLES)
            about = "the most tokens of a conversation (default: the last learn's, or 1024)"
            parser.add_argument("--max-length", type=int, metavar="N", help=about)
        if name in ("learn", "ask", "eval", "info"):
            parser.add_argument("--json", action="store_true", help="print JSON")
        if name in ("ask", "eval", "export"):
            parser.add_argument("--model", metavar="NAME", help="where the base model is now")
        return parser

    parser = command("learn", _learn, "learn a file, and make the folder if there is none")
    about = f"a new folder's base model (default: {LANGUAGE_MODEL})"
    parser.add_argument("--model", metavar="NAME", help=about)
    parser.add_argument("--name", help="the name of the new stage (default: that of the file)")
    about = "the share of the prompts that is scored and not trained on (default: 0.1)"
    parser.add_argument("--hold-back", type=float, default=0.1, metavar="SHARE", help=about)

    parser = command("ask", _ask, "print the response to a prompt, or to each in a file")
    parser.add_argument("prompt", nargs="?", metavar="PROMPT")
    about = "a table or JSON Lines of prompt or messages, or a .txt with a prompt on each line"
    parser.add_argument("--prompts", metavar="FILE", help=about)
    parser.add_argument("--system", metavar="TEXT", help="a system prompt for those that have none")
    about = "the most tokens of a response (default: 256)"
    parser.add_argument("--max-tokens", type=int, default=256, metavar="N", help=about)
    about = "above 0, responses are sampled (default: 0)"
    parser.add_argument("--temperature", type=float, default=0, metavar="T", help=about)
    parser.add_argument("--seed", type=int, default=0, help="decides the samples (default: 0)")

    command("eval", _evaluate, "score it on a file")
    command("undo", _undo, "take back the last learn")
    command("info", _info, "show its base model, and what each stage learnt and kept")
    parser = command("export", _export, "write an adapter for PEFT, or the merged weights")
    parser.add_argument("out", metavar="OUT", help="a new or empty folder")
    parser.add_argument("--merged", action="store_true", help="write the whole model, in float32")


def _with_length(arguments: argparse.Namespace) -> "lljax.LanguageModel":
    settings = {} if arguments.max_length is None else {"max_length": arguments.max_length}
    return lljax.LanguageModel(arguments.folder, arguments.model, **settings)


def _learn(arguments: argparse.Namespace) -> None:
    summary = _with_length(arguments).learn(arguments.file, arguments.name, arguments.hold_back)
    print(json.dumps(summary) if arguments.json else _described(summary))


def _ask(arguments: argparse.Namespace) -> None:
    require(
        bool(arguments.prompt) != bool(arguments.prompts), "Give either a PROMPT or --prompts FILE."
    )
    from lljax.data.conversations import read_prompts

    prompts = (
        [(("user", arguments.prompt),)] if arguments.prompt else read_prompts(arguments.prompts)
    )
    if system := arguments.system:
        prompts = [
            each if each[0][0] == "system" else (("system", system), *each) for each in prompts
        ]
    model = lljax.LanguageModel(arguments.folder, arguments.model)
    responses = model.ask_many(prompts, arguments.max_tokens, arguments.temperature, arguments.seed)
    for messages, response in zip(prompts, responses, strict=True):
        if arguments.json:
            print(json.dumps({"prompt": messages[-1][1], "response": response}))
        elif arguments.prompts:
            print(f"> {one_line(messages[-1][1])}\n{harmless(response)}\n")
        else:
            print(harmless(response))


def _evaluate(arguments: argparse.Namespace) -> None:
    scores = _with_length(arguments).evaluate(arguments.file)
    line = f"On {scores['examples']:,} examples: {_scores(scores)}."
    print(json.dumps(scores) if arguments.json else line)


def _undo(arguments: argparse.Namespace) -> None:
    print(one_line(f"Took back {lljax.LanguageModel(arguments.folder).undo()}."), file=sys.stderr)


def _info(arguments: argparse.Namespace) -> None:
    info = lljax.LanguageModel(arguments.folder).info()
    parts = [one_line(f"Base model: {info['model']}"), *map(_described, info["stages"])]
    if info["unfinished"]:
        parts.append(one_line(f"{info['unfinished']} is unfinished. Learn it again, or undo it."))
    print(json.dumps(info) if arguments.json else "\n\n".join(parts))


def _export(arguments: argparse.Namespace) -> None:
    lljax.LanguageModel(arguments.folder, arguments.model).export(arguments.out, arguments.merged)
    loader = (
        "transformers' AutoModelForCausalLM"
        if arguments.merged
        else "PEFT's AutoPeftModelForCausalLM"
    )
    print(one_line(f"Wrote {arguments.out}. Load it with {loader}."), file=sys.stderr)


def _scores(scores: dict[str, float]) -> str:
    shown = [f"{title} {scores[name]:.1f}" for name, title in _SCORES.items() if name in scores]
    return ", ".join([*shown, f"loss {scores['loss']:.3f}"])


def _described(summary: dict[str, Any]) -> str:
    """Says what a stage learnt, and what it kept of the earlier ones and of the base model."""
    lines = [f"Learnt {summary['stage']} from {summary['examples']:,} examples."]
    if summary["too_long"]:
        lines[0] += f" {summary['too_long']:,} more were too long, and were left out."
    held_back = f"the {summary['held_back']:,} that were held back"
    scored = (
        held_back if summary["held_back"] else "its training examples, since none was held back"
    )
    lines.append(f"  On {scored}: {_scores(summary['learnt'])}.")
    lines.append("Kept, on generated prompts that were not trained on:")
    kept = summary["kept"]
    for name, each in [*kept["stages"].items(), ("the base model", kept["base"])]:
        if not each:
            lines.append(f"  {name}: not measured, since too few prompts were generated for it.")
            continue
        lines.append(
            f"  {name}: {each['same_responses']:.0f}% of {each['texts']} responses and "
            f"{each['same_tokens']:.0f}% of their tokens are unchanged."
        )
    return harmless("\n".join(lines))
