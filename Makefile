PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

export HF_HUB_OFFLINE := 1
export NO_GCE_CHECK := true
export AWS_EC2_METADATA_DISABLED := true
# Without cached bytecode, every command and worker compiles the source anew.
unexport PYTHONDONTWRITEBYTECODE
export BAGMILL_READERS ?= $(HOME)/.cache/bagmill

BENCHMARKS := $(addprefix bench-,pictures signals surveys scale length cluster checks plain latency viewer exactness)
# The tests that lean most on av and numpy.
LIBRARY_TESTS := alignment bulk_reading converter_versions depth encoding_choices formats picture_encodings \
	round_trips commands shrinking copied_video training video_streams

.PHONY: install demo test lint test-slow test-browser test-servers test-readers test-python soak bench constraints
.PHONY: $(BENCHMARKS) bench-policy bench-loading

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/bagmill demo demo
	@echo 'Those commands need the environment first: source $(BIN)/activate'

test: $(INSTALLED)
	$(BIN)/pytest -q -n auto --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: $(INSTALLED)
	$(BIN)/pytest -q -n 3 --dist worksteal -m slow

# Python 3.11 gets older releases of av and numpy than 3.13 does. OTHER is the other end of that range.
test-python: $(INSTALLED)
	$(BIN)/uv venv --quiet --clear --no-python-downloads --python '$(OTHER)' .cache/other-python
	$(BIN)/uv pip install --quiet --python .cache/other-python --constraint constraints.txt --editable '.[dev]'
	.cache/other-python/bin/pytest -q -n 2 --dist worksteal $(foreach name,$(LIBRARY_TESTS),$(shell find tests -name test_$(name).py))

# $(call debian,TEST,PACKAGE): installs the package unless the test passes.
debian = $(1) || { [ "$$(id -u)" = 0 ] || { echo 'Run: sudo apt-get install $(2)' >&2; exit 1; }; \
	apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(2); }

# SeaweedFS, an S3 server, comes from conda-forge and is kept between runs.
seaweedfs = [ -x "$$BAGMILL_READERS/servers/bin/weed" ] || \
	micromamba create --yes --quiet --prefix "$$BAGMILL_READERS/servers" --channel conda-forge seaweedfs=4.18

test-browser: $(INSTALLED)
	$(call debian,command -v chromium >/dev/null,chromium)
	$(seaweedfs)
	$(BIN)/pytest -q -m browser

test-servers: $(INSTALLED)
	$(call debian,[ -x /usr/sbin/sshd ],openssh-server)
	$(call debian,ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1,postgresql)
	$(seaweedfs)
	$(BIN)/pytest -q -n 2 --dist worksteal -m servers

# The readers' environments take about 16 GB, and are kept between runs. They need Python 3.11 and 3.12, and Debian's
# ffmpeg, which also brings the libGL and GLib that ManiSkill's OpenCV loads. `together` has bagmill beside lerobot, and
# so the oldest av. It runs the tutorials, and the tests that lean most on av.
test-readers: $(INSTALLED)
	$(call debian,command -v ffmpeg >/dev/null,ffmpeg)
	for name in lerobot_v3 lerobot_v21 rlds rlds_old together; do \
		bash tests/official_readers/install $$name "$$BAGMILL_READERS/$$name" || exit 1; done
	for name in torchrl_lerobot robomimic maniskill; do \
		bash tests/official_readers/install $$name "$$BAGMILL_READERS/lerobot_v3" || exit 1; done
	$(BIN)/pytest -q -n 2 --dist loadfile -m readers
	"$$BAGMILL_READERS/together/bin/pytest" -q tests/media/test_picture_encodings.py tests/media/test_shrinking.py \
		tests/formats/test_copied_video.py \
		tests/formats/test_encoding_choices.py tests/media/test_video_streams.py -k 'not test_video_streams or h264 or h265'

soak: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist worksteal -m soak
	$(BIN)/python tests/support/soak.py
	folder=$$(mktemp -d) && $(BIN)/python tests/support/faulty.py "$$folder" error 1 && rm -rf "$$folder"

# The peers run in the readers' environments. PARTS chooses some of the benchmark, such as PARTS='floor joints'.
# One of lerobot's two video decoders loads the libraries of ffmpeg.
bench: $(INSTALLED)
	$(call debian,command -v ffmpeg >/dev/null,ffmpeg)
	for name in lerobot_v3 rlds; do bash tests/official_readers/install $$name "$$BAGMILL_READERS/$$name" && \
		$(BIN)/uv pip install --quiet --python "$$BAGMILL_READERS/$$name" rosbags==0.11.9 h5py==3.16.0 \
			opencv-python-headless==4.14.0.94 || exit 1; done
	PYTHONPATH=tests/support $(BIN)/python benchmarks/speed.py $(PARTS)

$(BENCHMARKS): bench-%: $(INSTALLED)
	OPENBLAS_NUM_THREADS=1 PYTHONPATH=tests/support $(BIN)/python benchmarks/$*.py

bench-policy:
	bash tests/official_readers/install together "$$BAGMILL_READERS/together"
	OPENBLAS_NUM_THREADS=1 "$$BAGMILL_READERS/together/bin/python" benchmarks/policy.py

bench-loading:
	$(call debian,command -v ffmpeg >/dev/null,ffmpeg)
	bash tests/official_readers/install together "$$BAGMILL_READERS/together"
	OPENBLAS_NUM_THREADS=1 PYTHONPATH=tests/support "$$BAGMILL_READERS/together/bin/python" benchmarks/loading.py

constraints: $(INSTALLED)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml
