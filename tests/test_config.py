import argparse
import dataclasses
import shutil
from pathlib import Path

import pytest

from lljax import config, packaged
from lljax.errors import UserError
from lljax.flags import parse_with_gin_flags

NAMES = packaged.names()
WHOLE = [name for name in NAMES if packaged.is_whole(name)]
OVERLAYS = [name for name in NAMES if name not in WHOLE and not name.startswith("base/")]
SHARED = ("smoke", "partitioning/", "methods/sam", "methods/ewc", "methods/online_ewc")
OF_DSI = ("methods/dsi_", "models/t5_", "docids/", "queries/", "sweeps/figure", "sweeps/table_7")
OF_IMAGES = ("init/flat", "init/sharp", "sweeps/table_5_1", "sweeps/table_5_5", "sweeps/figure_5")
OF_IMAGES += ("methods/augment",)


OF_STREAMS = ("methods/mbpa", "methods/meta_mbpa", "methods/single_task", "sweeps/streams")
OF_STREAMS += ("sweeps/table_6", "sweeps/figure_6", "sweeps/table_b", "sweeps/adaptation")
OF_QUESTIONS = ("methods/g2d", "methods/generative_replay", "sweeps/table_4", "sweeps/routing")
ONLINE = ("finetune", "er", "online_er", "agem", "multitask", "lora")
ONLINE = tuple(f"methods/{name}.gin" for name in ONLINE)


OF_CHAPTER_8 = {
    ("pruning",): ("methods/prune_", "sweeps/figure_8_3"),
    ("crammed", "forgetting"): ("sweeps/figure_8_1", "init/meta"),
    ("continued", "tartan"): ("methods/dapt", "methods/ta", "sweeps/table_8_1"),
}


def fits(overlay, base):
    if overlay.startswith("seqio/"):  # tests/dsi/test_named_mixtures.py gives them a name.
        return False
    for words, own in OF_CHAPTER_8.items():
        if any(word in base for word in words):
            return overlay.startswith(("smoke", "partitioning/", *own))
    if overlay != "init/meta.gin" and overlay.startswith(sum(OF_CHAPTER_8.values(), ())):
        return False
    if "language" in base:
        return overlay.startswith((*SHARED, *ONLINE, "methods/genmem")) and "lora" not in overlay
    if overlay == "methods/genmem.gin":
        return False
    if "stream" in base or "domains" in base:
        own = OF_STREAMS + OF_QUESTIONS * ("domains" in base)
        return overlay.startswith((*SHARED, *ONLINE, *own, "models/bert", "models/random"))
    if overlay.startswith(OF_STREAMS + OF_QUESTIONS):
        return False
    if overlay.startswith(OF_IMAGES):
        return "base/images" in (packaged.PACKAGED / base).read_text("utf-8")
    return overlay.startswith(SHARED) or overlay.startswith(OF_DSI) == ("dsi" in base)


def load(*words, base="dsi_pp_nq.gin"):
    flags = parse_with_gin_flags(argparse.ArgumentParser(), [f"--gin_file={base}", *words])
    return config.load_experiment(flags.gin_file, flags.gin_bindings, flags.gin_search_paths)


def test_the_main_config_has_the_thesis_settings():
    study = load()[0].study
    assert (study.model, study.batch_size) == ("google-t5/t5-base", 128)
    assert (study.recipe.learning_rate, study.recipe.input_length) == (1e-3, 32)
    for training, steps, warmup in [(study.first, 10**6, 10**5), (study.update, 10**5, 100)]:
        budget = training.budget
        assert (budget.steps, budget.warmup * steps, budget.eval_every) == (steps, warmup, 5000)
    assert study.first.sam_rho and not study.update.sam_rho
    generator = study.method.memory.generator
    assert (generator.input_length, generator.budget.steps) == (1024, 10**5)
    assert study.corpora.planned_sizes() == [50_000] + [10_000] * 5


@pytest.mark.parametrize("name", NAMES)
def test_each_config_opens_with_what_it_is(name):
    assert (packaged.PACKAGED / name).read_text("utf-8").startswith("# ")


@pytest.mark.parametrize("base", WHOLE)
def test_each_overlay_fits_each_config_and_the_saved_config_is_whole(base, tmp_path):
    for overlay in (overlay for overlay in OVERLAYS if fits(overlay, base)):
        experiment, text = load(f"--gin_file={overlay}", base=base)
        (tmp_path / "config.gin").write_text(text)
        assert load(base=tmp_path / "config.gin")[0].study == experiment.study


@pytest.mark.parametrize(
    ("overlay", "name"),
    [
        ("dsi_new_only", "cl(Dn)"),
        ("dsi_all_seen", "cl(Un)"),
        ("dsi_epsmem", "cl(Un)+epsmem(D0)"),
        ("dsi_genmem", "cl(Un)+genmem(Un)"),
        ("dsi_scratch", "from scratch"),
    ],
)
def test_methods_compose_with_sam_and_ewc(overlay, name):
    files = [f"--gin_file=methods/{each}.gin" for each in ("sam", "ewc", overlay)]
    study = load("--gin.SAM_RHO=0.3", *files, "--gin.EWC_LAMBDA=7")[0].study
    assert (study.method.name, study.update.sam_rho, study.ewc.strength) == (name, 0.3, 7)


@pytest.mark.parametrize(
    ("base", "overlay", "message"),
    [
        ("dsi_pp_nq.gin", "multitask", "needs training whose length follows"),
        ("dsi_pp_nq.gin", "er", "MEMORY.* not set"),
        ("own_tasks.gin", "dsi_new_only", "needs documents to index"),
        ("own_tasks.gin", "dsi_genmem", r"is not set.*do not mix"),
        ("own_tasks.gin", "mbpa", "needs a stream"),
        ("own_stream.gin", "dsi_new_only", "needs documents to index"),
        ("own_pruning.gin", "sam", "would do nothing"),
        ("own_pruning.gin", "init/meta", "would do nothing"),
        ("crammed_bert.gin", "tartan_sama", "would do nothing"),
    ],
)
def test_a_method_of_another_study_is_refused(base, overlay, message):
    with pytest.raises(UserError, match=message):
        load(f"--gin_file={'' if '/' in overlay else 'methods/'}{overlay}.gin", base=base)


@pytest.mark.parametrize(
    ("base", "table", "runs"),
    [
        ("five_dataset_cv", "5_1", 90),
        ("split_yahoo", "5_2", 50),
        ("five_dataset_nlp", "5_3", 100),
        ("split_mnist", "5_5", 200),
        ("text_stream", "6_1", 36),
        ("text_stream", "6_2", 24),
        ("text_stream", "6_3", 48),
        ("text_stream", "6_4", 32),
        ("text_stream", "6_6", 32),
        ("qa_domains", "b_3", 4),
        ("qa_domains", "4_1", 48),
    ],
)
def test_each_variant_of_a_table_is_another_study(base, table, runs):
    files = [f"{base}.gin", f"sweeps/table_{table}.gin"]
    whole = config.load_experiment(files)[0]
    plan = list(whole.sweep.runs(whole.run.folder, []))
    assert len(plan) == runs
    once = dataclasses.replace(whole.sweep, seeds=[0], orders=whole.sweep.orders[-1:])
    last = [each for each, _ in config.load_sweep(dataclasses.replace(whole, sweep=once), files)]
    assert len({experiment.study for experiment in last}) == len(last)
    assert {experiment.study.tasks.order for experiment in last} == {whole.sweep.orders[-1]}


def test_figure_5_3_starts_each_pair_from_the_other_set_of_digits():
    gin = ["image_pair.gin", "sweeps/figure_5_3.gin"], ["Sweep.seeds = [0]"]
    studies = [each.study for each, _ in config.load_sweep(config.load_experiment(*gin)[0], *gin)]
    arms = {
        (
            *each.initialization.task.names,
            *each.tasks.names,
            each.initialization.minimum,
            each.sam_rho,
        )
        for each in studies
    }
    assert len(arms) == 2 * 4 * 2 * 2
    assert {arm[:2] for arm in arms} == {("SVHN", "MNIST"), ("MNIST", "SVHN")}


@pytest.mark.parametrize(
    ("base", "models"),
    [("dsi_pp_nq.gin", ["base"] * 3 + ["large", "3b"]), ("small/dsi_thesis.gin", ["small"] * 3)],
)
def test_figure_7_2_has_the_larger_models_at_full_size_only(base, models):
    files = [base, "sweeps/figure_7_2.gin"]
    runs = config.load_sweep(config.load_experiment(files)[0], files)
    assert [each.study.model.removeprefix("google-t5/t5-") for each, _ in runs] == models * 3


def test_figure_7_3_has_five_updates_of_each_method_that_is_not_left_out():
    gin = ["small/dsi_thesis.gin", "sweeps/figure_7_3.gin"], ["Sweep.leave_out = ['new_only']"]
    studies = [each.study for each, _ in config.load_sweep(config.load_experiment(*gin)[0], *gin)]
    assert [(each.seed, each.method.name, each.corpora.updates) for each in studies] == [
        (seed, name, 5) for seed in range(3) for name in ("cl(Un)", "cl(Un)+genmem(Un)")
    ]
    with pytest.raises(UserError, match="leave_out"):
        config.load_experiment(gin[0], ["Sweep.leave_out = 'genmem'"])


def test_flags(tmp_path):
    (tmp_path / "own.gin").write_bytes(b"\xef\xbb\xbfSEED = 4\r\nTRAIN_STEPS = 7\r\n")
    experiment, _ = load(
        f"--gin_search_paths=nowhere,{tmp_path}",
        "--gin_file=own.gin",
        "--gin_bindings=TRAIN_STEPS = 9",
        "--gin.TRAIN_STEPS=50",
        "--gin.MODEL='quoted'",
        f"--gin.MODEL_DIR={tmp_path}/it's 100% bare",
    )
    study = experiment.study
    assert (study.seed, study.model, study.update.budget.steps) == (4, "quoted", 5)
    assert experiment.run.folder.name == "it's 100% bare"
    for name in ("[old] run", "[old] run (2)", "[old]"):
        assert load(f"--gin.MODEL_DIR={name}")[0].run.folder.name == name


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("--gin_file=methods/dsi_genmen.gin", "Did you mean methods/dsi_genmem.gin"),
        ("--gin.TRAIN_STEP=5", "Did you mean TRAIN_STEPS"),
        ("--gin.DsiStudy.batchsize=5", "batchsize"),
        ("--gin.Nothing.at_all=5", "Nothing"),
        ("--gin.METHOD=@Unheard()", "Unheard"),
        ("--gin.SEED=%SEEDS", "SEEDS is used but not set"),
        ("--gin.BATCH_SIZE=many", "takes a whole number, but is set to 'many'"),
        *((f"--gin.{name}=1.10", "quote it twice") for name in ("MODEL", "MODEL_DIR", "REUSE_DIR")),
        ("--gin.SEED=[1, 2", "bracket or a quotation mark"),
        ("--gin.RATIO=two", "Training.ratio takes a number"),
        ("--gin.METHOD=dsi_new_only", "method takes no text"),
        ("--gin.CORPORA=@BeirSplit", "Write an object as @BeirSplit"),
        ("--gin.BATCH_SIZE=0", "must be above zero"),
        ("--gin.GenerativeMemory.corpora=D9", "Choose from D0, Dn, Un"),
        ("--gin_bindings=SEED = (", "bracket or a quotation mark"),
    ],
)
def test_mistakes_are_named(word, message):
    with pytest.raises(UserError, match=message):
        load(word)


def test_a_macro_may_be_used_by_a_sweep_alone():
    variants = "--gin.Sweep.variants={'a': ['RATIO = %MINE']}"
    sweep = load("--gin.MINE=3", "--gin.Experiment.sweep=@Sweep()", variants)[0].sweep
    assert sweep.variants == {"a": ["RATIO = %MINE"]}


def test_an_overlay_alone_is_refused():
    with pytest.raises(UserError, match="only overlays"):
        load(base="methods/dsi_scratch.gin")


def test_what_packaged_files_leave_unused_is_passed_in_silence(caplog):
    study = config.load_experiment(["own_stream.gin", "smoke.gin"], ["BATCH_SIZE = 8"])[0].study
    assert (study.batch_size, caplog.messages) == (8, [])


@pytest.mark.parametrize("name", [name for name in WHOLE if "pruning" in name])
def test_a_smoke_run_prunes_too_little_to_empty_a_class(name):
    study = load("--gin_file=smoke.gin", base=name)[0].study
    labels = study.tasks.load().tasks[0].train.labels.tolist()
    assert 0 < max(study.ratios) * len(labels) < min(map(labels.count, labels))


def test_a_number_for_the_data_folder_is_named():
    with pytest.raises(UserError, match="quote it twice"):
        load("--gin.DATA_DIR=2024", base="small/dsi_pp.gin")


def test_folders_of_the_users_own_do_not_hide_packaged_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # As `python -m` does.
    for name in ("base", "methods", "models", "small"):
        Path(name).mkdir()
    files = ["small/dsi_pp.gin", "models/t5_large.gin"]
    experiment, _ = config.load_experiment(files, ["DATA_DIR = 'data'"])
    assert experiment.study.model == "google-t5/t5-large"
    with pytest.raises(UserError, match=r"no gin file models/t5_larg\.gin"):
        config.load_experiment(["models/t5_larg.gin"])


def test_a_gin_file_in_the_current_folder_may_have_a_byte_order_mark(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.gin").write_text("SEED = 7\n", "utf-8-sig")
    assert config.load_experiment(["dsi_pp_nq.gin", "mine.gin"])[0].study.seed == 7


def test_a_copy_of_an_overlay_is_checked_too_as_in_a_launch(tmp_path):
    shutil.copytree(packaged.PACKAGED / "models", tmp_path / "models")
    with pytest.raises(UserError, match="would do nothing"):
        load(f"--gin_search_paths={tmp_path}", "--gin_file=models/random.gin")


WITHOUT_EFFECT = [
    ("updat/Budget.eval_every = 7", "scope updat/. Did you mean update/Budget.eval_every"),
    ("first/ThesisRecipe.learning_rate = 0.1", "Did you mean ThesisRecipe.learning_rate"),
    ("Budget.steps = 7", "overridden by first/Budget.steps and generator/Budget.steps and update"),
    ("EpisodicMemory.corpora = 'Dn'", "dsi_epsmem.gin. Did you mean GenerativeMemory.corpora"),
    ("MsMarco.updates = 1", "Did you mean NaturalQuestions.updates"),
    ("EWC_LAMBDA = 100", "reads that macro. It goes with methods/ewc.gin"),
    ("EPOCHS = 3", "reads that macro"),
    ("RATIOS = 3", "Did you mean RATIO"),
    ("Sweep.seeds = [1, 2]", "uses no Sweep"),
]


@pytest.mark.parametrize(("line", "message"), WITHOUT_EFFECT)
def test_a_binding_without_effect_is_refused_wherever_the_user_wrote_it(line, message, tmp_path):
    (tmp_path / "overlay.gin").write_text(line)
    (tmp_path / "whole.gin").write_text(f"include 'dsi_pp_nq.gin'\n{line}")
    for words, base in [
        ([f"--gin_bindings={line}"], "dsi_pp_nq.gin"),
        ([f"--gin.{line.replace(' = ', '=')}", "--gin_file=smoke.gin"], "dsi_pp_nq.gin"),
        ([f"--gin_file={tmp_path}/overlay.gin"], "dsi_pp_nq.gin"),
        ([f"--gin_bindings=include '{tmp_path}/overlay.gin'"], "dsi_pp_nq.gin"),
        ([], tmp_path / "whole.gin"),
    ]:
        with pytest.raises(UserError, match=f"{line.split()[0]}.* has no effect: .*{message}"):
            load(*words, base=base)


def test_an_overlay_that_only_mentions_a_name_in_a_comment_is_not_suggested():
    assert "@Lora()" in (packaged.PACKAGED / "methods/ranpac.gin").read_text("utf-8")
    with pytest.raises(UserError, match="uses no Lora") as refusal:
        load("--gin.Lora.rank=2")
    assert "ranpac" not in str(refusal.value)


def sweep(variants, *words):
    return load("--gin.Experiment.sweep=@Sweep()", f"--gin.Sweep.variants={variants!r}", *words)[0]


@pytest.mark.parametrize(
    ("line", "words", "message"),
    [
        ("updat/Budget.rate = 0.5", [], "Did you mean update/Budget.rate"),
        ("EWC_LAMBDA = 5", [], "methods/ewc.gin"),
        ("RATIO = 2", ["--gin.RATIO=4"], "the command line sets it"),
        ("SEED = 2", [], "Sweep.seeds sets it"),
    ],
)
def test_a_variant_that_would_equal_another_is_refused(line, words, message):
    with pytest.raises(UserError, match=f"in the variant 'b' has no effect: .*{message}"):
        sweep({"a": ["include 'methods/ewc.gin'"], "b": [line]}, *words)


@pytest.mark.parametrize(
    "words", [["--gin.Sweep.orders=[1, 2]"], ["--gin.Sweep.seeds=[1, 2]", "--gin.DsiStudy.seed=1"]]
)
def test_repeats_that_would_be_equal_are_refused(words):
    with pytest.raises(UserError, match="its runs would be equal"):
        sweep({"a": []}, *words)


def test_a_flag_needs_only_one_variant_that_reads_it():
    variants = {"plain": [], "ewc": ["include 'methods/ewc.gin'"]}
    lines = ["Experiment.sweep = @Sweep()", f"Sweep.variants = {variants}", "EWC_LAMBDA = 7"]
    whole, _ = config.load_experiment(["dsi_pp_nq.gin"], lines)
    (plain, _), (ewc, _) = config.load_sweep(whole, ["dsi_pp_nq.gin"], lines)
    assert (plain.study.ewc, ewc.study.ewc.strength) == (None, 7)


def test_an_overlay_may_replace_what_a_users_whole_config_set(tmp_path):
    (tmp_path / "own.gin").write_text("include 'dsi_pp_nq.gin'\nGenerativeMemory.corpora = 'D0'")
    study = load("--gin_file=methods/dsi_new_only.gin", base=tmp_path / "own.gin")[0].study
    assert study.method.name == "cl(Dn)"


def test_a_smoke_run_takes_the_flags_of_the_real_one():
    study = load("--gin.DATA_DIR=nq", "--gin.MODEL_DIR=x", "--gin_file=smoke.gin")[0].study
    assert type(study.corpora).__name__ == "GeneratedCorpora"


def test_a_launch_may_allow_downloads_to_copies_of_any_config(tmp_path):
    shutil.copytree(packaged.PACKAGED, tmp_path, dirs_exist_ok=True)
    launched = load(f"--gin_search_paths={tmp_path}", "--gin.DOWNLOAD=True", base="dsi_pp_demo.gin")
    assert launched[0].study == load(base="dsi_pp_demo.gin")[0].study


@pytest.mark.parametrize("line", ["TRAIN_STEP = 5", "updat/Budget.rate = 0.5"])
def test_a_slip_in_an_edited_saved_config_is_refused(line, tmp_path):
    (tmp_path / "config.gin").write_text(f"{load()[1]}\n{line}\n")
    with pytest.raises(UserError, match=r"has no effect.*Did you mean"):
        load(base=tmp_path / "config.gin")


def test_a_users_configurables_are_checked_as_far_as_gin_can_tell(tmp_path, monkeypatch):
    (tmp_path / "called_later.py").write_text(
        "import gin\n@gin.configurable\ndef late(size=0): return size\n"
        "@gin.register\ndef unused(size=0): return size\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    lines = ["import called_later", "MINE = 3", "late.size = %MINE"]
    config.load_experiment(["dsi_pp_nq.gin"], lines)
    assert __import__("called_later").late() == 3
    with pytest.raises(UserError, match="uses no unused"):
        config.load_experiment(["dsi_pp_nq.gin"], [*lines, "unused.size = 3"])


def test_the_example_of_a_method_takes_its_settings(monkeypatch):
    examples = Path(__file__).parents[1] / "examples"
    monkeypatch.syspath_prepend(examples)
    words = [f"--gin_file={examples}/lwf.gin", "--gin.Lwf.strength=3"]
    assert load(*words, base="split_mnist.gin")[0].study.method.strength == 3


def test_a_whole_number_may_be_written_with_an_exponent():
    study = load("--gin.TRAIN_STEPS=1e3")[0].study
    steps = [study.first.budget.steps, study.update.budget.steps]
    assert repr(steps) == "[1000, 100]"
    with pytest.raises(UserError, match="takes a whole number"):
        load("--gin.TRAIN_STEPS=1e-3")


@pytest.mark.parametrize("value", ["runs", "runs/a-1", "/tmp/a", "gs://b/a", "~/a", "2024/a"])
def test_unquoted_text_is_shown_with_its_quotes(value):
    with pytest.raises(UserError, match=f"quotation marks: MODEL_DIR = '{value}'"):
        load(f"--gin_bindings=MODEL_DIR={value}")


def test_an_overlay_before_its_config_is_refused():
    with pytest.raises(UserError, match=r"Give small/split_mnist\.gin first"):
        load("--gin_file=small/split_mnist.gin", base="methods/er.gin")
