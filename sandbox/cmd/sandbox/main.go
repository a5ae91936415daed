// Command sandbox runs a local cluster with the sample service under load, to try Serin by hand.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/serin-rollouts/serin/sandbox"
	"github.com/serin-rollouts/serin/sandbox/load"
)

const perSecond = 50

const welcome = `The sandbox is up. Deployment shop runs v1, and gets %[1]d requests a second. In another terminal:

  export KUBECONFIG=%[2]s
  curl -i -H 'Host: %[3]s' %[4]s

  serin rollout shop --image %[5]s:v2      # healthy, as are v1 and v3
  serin rollout shop --image %[5]s:v3 --route shop --steps 1,10,50,100
  serin rollout shop --image %[5]s:bad     # fails half of its requests; flaky fails 5 %%
  serin rollout shop --image %[5]s:slow    # takes 300 ms for a request
  serin rollout shop --image %[5]s:crash   # exits at start; unready never gets ready
  serin rollout shop --image %[5]s:typo    # cannot be pulled

Press Ctrl-C to stop.
`

func main() {
	if err := sandbox.RunWithShop(run); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, cluster *sandbox.Cluster) error {
	fmt.Printf(welcome, perSecond, cluster.Kubeconfig, sandbox.ShopHost, cluster.Proxy, sandbox.Image)
	fmt.Println(load.Run(ctx, cluster.Proxy, sandbox.ShopHost, perSecond))
	return nil
}
