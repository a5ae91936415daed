package commands

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/scaffold"
)

func initCommand(a app) *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:               "init (DEPLOYMENT | -f KANARY_FILE)",
		Short:             "Print a Rollout file that fits a Deployment, or convert a Kanary file",
		Example:           "  serin init shop > rollout.yaml\n  serin init -f kanary.yaml > rollout.yaml",
		Args:              oneDeployment(true),
		ValidArgsFunction: a.clients.completeDeployment,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := deploymentName(cmp.Or(args...))
			var text []byte
			switch {
			case err != nil:
			case file != "":
				text, err = convertKanary(a, file, name)
			case name == "":
				err = invalid("name the Deployment, as in `serin init shop`, or give -f a Kanary file")
			default:
				text, err = scaffoldRollout(cmd.Context(), a.clients, name)
			}
			if err == nil && a.out.format == "json" {
				text, err = yaml.YAMLToJSON(text)
				text = append(text, '\n')
			}
			if err == nil {
				_, err = a.out.stdout.Write(text)
			}
			return err
		},
	}
	command.Flags().StringVarP(&file, "filename", "f", "", "Convert the KanaryDeployment in this `FILE`, or - for stdin; it needs no cluster")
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

func convertKanary(a app, file, name string) ([]byte, error) {
	documents, err := input.Read([]string{file}, a.stdin)
	if err != nil {
		return nil, err
	}
	read, err := documents.Rollout(name, a.clients.namespaceFlag())
	if err != nil {
		return nil, err
	}
	request := read.Request
	if request.Origin.Create == nil {
		return nil, invalid("%s has no KanaryDeployment: `serin rollout -f` takes it as it is", file)
	}
	if err := refuse(read.Problems()...); err != nil {
		return nil, err
	}
	for _, warning := range request.Origin.Warnings {
		a.out.say("Warning: %s", warning)
	}
	return scaffold.Converted(request.Request)
}
