package commands

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/scaffold"
)

func initCommand(a app) *cobra.Command {
	var files []string
	command := &cobra.Command{
		Use:   "init (DEPLOYMENT | [NAME] -f FILE...)",
		Short: "Print a Rollout file that fits a Deployment, or convert another tool's",
		Long: `Print a Rollout file that fits a Deployment in the cluster.

With -f, convert an Argo Rollout, a Flagger Canary or a KanaryDeployment, which needs no cluster. What has no equivalent
is listed. If leaving it out would make the rollout less safe, nothing is printed.`,
		Example: `  serin init shop > rollout.yaml
  serin init -f argo-rollout.yaml -f analysis-templates/ > rollout.yaml
  helm template shop ./chart | serin init shop -f - > rollout.yaml`,
		Args:              oneDeployment(true),
		ValidArgsFunction: a.clients.completeDeployment,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := deploymentName(cmp.Or(args...))
			var text []byte
			switch {
			case err != nil:
			case len(files) > 0:
				text, err = convertFiles(a, files, name)
			case name == "":
				err = invalid("name the Deployment, as in `serin init shop`, or give -f a file to convert")
			default:
				text, err = scaffoldRollout(cmd.Context(), a.clients, name)
			}
			if err == nil && a.out.format == "json" {
				text, err = scaffold.AsJSON(text)
				text = append(text, '\n')
			}
			if err == nil {
				_, err = a.out.stdout.Write(text)
			}
			return err
		},
	}
	command.Flags().StringArrayVarP(&files, "filename", "f", nil,
		"Convert what is in this `FILE` or folder, or - for stdin; repeat it to add the templates")
	return command
}

func scaffoldRollout(ctx context.Context, c *clients, name string) ([]byte, error) {
	client, namespace, err := c.cluster()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	stable, err := client.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, client.Refusal(fmt.Sprintf("Deployment %s in namespace %s", name, namespace), err)
	}
	return scaffold.For(ctx, client, stable), nil
}

func convertFiles(a app, files []string, name string) ([]byte, error) {
	documents, err := input.Read(files, a.stdin)
	if err != nil {
		return nil, err
	}
	if documents.IsKanary(name) {
		return convertKanary(a, documents, name)
	}
	conversion, err := documents.Convert(name, a.clients.namespaceFlag())
	if err != nil {
		return nil, err
	}
	for _, note := range conversion.Notes() {
		a.out.say("Note: %s", note)
	}
	return scaffold.Converted(conversion)
}

func convertKanary(a app, documents input.Documents, name string) ([]byte, error) {
	read, err := documents.Rollout(name, a.clients.namespaceFlag())
	if err != nil {
		return nil, err
	}
	request := read.Request
	if request.Origin.Create == nil {
		return nil, invalid("%s already has a Rollout: `serin rollout -f` takes it as it is", request.Deployment)
	}
	if err := refuse(read.Problems()...); err != nil {
		return nil, err
	}
	for _, warning := range request.Origin.Warnings {
		a.out.say("Warning: %s", warning)
	}
	return scaffold.FromKanary(request.Request)
}
