// Command demo releases good and bad versions of the sample service on a sandbox, under load.
// It fails unless each rollout ends as it should and no request is lost.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"

	"github.com/serin-rollouts/serin/sandbox"
	"github.com/serin-rollouts/serin/sandbox/load"
	"github.com/serin-rollouts/serin/spec"
)

const perSecond = 100

// A scenario is one rollout.
type scenario struct {
	title, tag, flags string
	outcome           spec.Outcome
	// canaryPods is how many the first step must end with.
	canaryPods int32
}

var scenarios = []scenario{
	{"A good release, through the team's HTTPRoute. It uses more CPU, so the canary's HPA adds pods",
		"v2", "--env BURN_MS=4 --route shop --steps 15,70 --hold 12s --warmup 5s --canary-max 3", spec.Promoted, 3},
	{"A release that runs, and fails one request in twenty. Nothing is configured", "flaky", "", spec.Failed, 1},
	{"A release whose metrics look clean: it panics before they count the request", "panicky", "", spec.Failed, 1},
	{"A release that crashes", "crash", "", spec.Failed, 1},
}

type demo struct {
	serin string
	env   []string
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("demo: give the path of serin, or run `make demo`")
	}
	fmt.Println("Starting a local Kubernetes cluster")
	if err := sandbox.RunWithShop(run); err != nil {
		log.Fatal("demo: ", err)
	}
}

func run(ctx context.Context, cluster *sandbox.Cluster) (err error) {
	home, err := os.MkdirTemp("", "serin-demo-")
	if err != nil {
		return err
	}
	// Only how the terminal is drawn is passed on: the user's own cluster and Temporal must stay out of this.
	d := demo{serin: os.Args[1], env: []string{"KUBECONFIG=" + cluster.Kubeconfig, "SERIN_HOME=" + home, "HOME=" + home}}
	for _, name := range []string{"TERM", "NO_COLOR", "CI", "TZ"} {
		if value, set := os.LookupEnv(name); set {
			d.env = append(d.env, name+"="+value)
		}
	}
	defer func() { err = errors.Join(err, d.command("server", "stop").Run(), os.RemoveAll(home)) }()
	fmt.Printf("Deployment shop runs v1 in 4 pods, and gets %d requests a second\n", perSecond)
	return d.releaseAllUnderLoad(ctx, cluster.Proxy)
}

func (d demo) releaseAllUnderLoad(ctx context.Context, proxy string) error {
	loaded, stopLoad := context.WithCancel(ctx)
	defer stopLoad()
	done := make(chan load.Report, 1)
	go func() { done <- load.Run(loaded, proxy, sandbox.ShopHost, perSecond) }()
	for i, scenario := range scenarios {
		fmt.Printf("\n━━ %d. %s\n", i+1, scenario.title)
		if err := errors.Join(d.release(scenario), ctx.Err()); err != nil {
			return err
		}
	}
	stopLoad()
	report := <-done
	fmt.Printf("\n━━ What users saw\n%s\n\nTry it yourself with `make sandbox`.\n", report)
	if report.Dropped > 0 {
		return errors.New("requests were lost")
	}
	return nil
}

func (d demo) release(scenario scenario) error {
	args := append([]string{"rollout", "shop", "--image", sandbox.Image + ":" + scenario.tag}, strings.Fields(scenario.flags)...)
	fmt.Printf("$ serin %s\n\n", strings.Join(args, " "))
	rollout := d.command(args...)
	rollout.Stdout, rollout.Stderr = os.Stdout, os.Stderr
	if err := rollout.Run(); rollout.ProcessState.ExitCode() != scenario.outcome.ExitCode() {
		return errors.Join(fmt.Errorf("%s should have ended as %s", scenario.tag, scenario.outcome), err)
	}
	output, err := d.command("status", "shop", "-o", "json").Output()
	var status spec.Status
	if err := errors.Join(err, json.Unmarshal(output, &status)); err != nil {
		return fmt.Errorf("read the status: %w", err)
	}
	if pods := status.Steps[0].CanaryPods; pods != scenario.canaryPods {
		return fmt.Errorf("the first step of %s ended with %d canary pods, not %d", scenario.tag, pods, scenario.canaryPods)
	}
	return nil
}

func (d demo) command(args ...string) *exec.Cmd {
	command := exec.Command(d.serin, args...)
	command.Env = d.env
	return command
}
