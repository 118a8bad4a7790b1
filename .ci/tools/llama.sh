# shellcheck shell=bash
# A real inference server, and the smallest chat model for it. The append-only benchmark sources this too.
llama_prefix=${tools:?}/llama-9222
export LLAMA_SERVER=$llama_prefix/bin/llama-server
[ -x "$LLAMA_SERVER" ] || micromamba create -y -q -p "$llama_prefix" -c conda-forge 'llama.cpp=9222=cpu_mkl*'
pip install -q gguf==0.19.0 huggingface_hub==2.8.0 numpy==2.4.6

# Exports SMOLLM2_SIZE, the path of that model at a revision as GGUF, which is made on first use.
# With a third argument N, it exports SMOLLM2_SIZE_N_LAYER, which has only the first N layers.
smollm2() {
  local name=SmolLM2-$1-Instruct revision=$2
  local file=$tools/models/$name-$revision${3:+-$3-layer}.gguf
  [ -f "$file" ] || python3 tests/python/fetch_model.py "HuggingFaceTB/$name" "$revision" "$file" "${@:3}"
  export "SMOLLM2_$1${3:+_$3_LAYER}=$file"
}

smollm2 135M 12fd25f77366fa6b3b4b768ec3050bf629380bac
smollm2 135M 12fd25f77366fa6b3b4b768ec3050bf629380bac 1
