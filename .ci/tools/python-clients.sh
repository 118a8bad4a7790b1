# shellcheck shell=bash
# The official clients. Their request types are the check on the bodies that we write.
pip install -q openai==3.76.1 anthropic==2.25.0
