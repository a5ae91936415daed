WORKFLOWCHECK := go.temporal.io/sdk/contrib/tools/workflowcheck@v0.6.0

.PHONY: build demo sandbox test test-all lint simulate schema fuzz chaos bench bench-scale dist

# The first build takes minutes, so sandbox/cmd/build reports its progress.
build:
	@go run ./sandbox/cmd/build bin/serin .

demo: build
	@go run ./sandbox/cmd/build bin/demo ./sandbox/cmd/demo
	bin/demo bin/serin

sandbox: build
	@go run ./sandbox/cmd/build bin/sandbox ./sandbox/cmd/sandbox
	bin/sandbox

# The end-to-end tests count lost requests, so no compiler runs beside them. They mostly wait, so many run at once.
# They build serin themselves, so Go's cache cannot tell when their result is stale.
test: E2EFLAGS := -short
test test-all:
	go test $(TESTFLAGS) $$(go list ./... | grep -v /e2e)
	go test $(TESTFLAGS) $(E2EFLAGS) -parallel 8 -count 1 -timeout 40m ./e2e

# golangci-lint caches findings with their absolute paths, so a cache that checkouts share reports and hides the wrong ones.
lint:
	go vet ./...
	GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" golangci-lint run
	go run $(WORKFLOWCHECK) -config .ci/workflowcheck.yaml -test=false ./workflows
	docker-compose config --quiet
	actionlint deploy/ci/github.yml
	shellcheck .ci/run deploy/*.sh deploy/*/*.sh

simulate:
	go run ./internal/judge/cmd/simulate

schema:
	go run ./starter/internal/input/schema

fuzz:
	go test -run '^$$' -fuzz FuzzReaders -fuzztime 10m ./starter/internal/input

chaos:
	go test $(TESTFLAGS) -parallel 8 -count 1 -timeout 2h -run TestChaos ./e2e -chaos 0
	go test $(TESTFLAGS) -count 1 -timeout 1h -run TestReleaseOfManyTargets ./e2e -targets 100

RUNS ?= 7
bench:
	go test -run '^$$' -bench 'RolloutOf|RestOf|StartOf' -benchtime $(RUNS)x -timeout 2h ./e2e

CROWD ?= 1000
bench-scale:
	go test -run '^$$' -bench 'ScaleOf|Explain' -benchtime 1x -timeout 2h ./e2e -crowd $(CROWD)

dist:
	deploy/dist.sh $(PLATFORMS)
