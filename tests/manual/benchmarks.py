"""The flags that make each benchmark as small as it can be. They follow those of the page."""

SMALLEST = {
    "accelerator.py": "--checks lora resnet ewc --teraflops 1",
    "adaptation.py": "--examples 4 --length 8",
    "index_scale.py": "--documents 300 400",
    "nq_prepare.py": "--fraction 0.001",
    "prepare_data.py": "--passages 1000 2000",
    "serve.py": "--seconds 0.5",
}
