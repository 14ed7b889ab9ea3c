// Command smoke tests ecsq's assumptions about AWS against a deployed stack. It
// launches a few tiny Fargate tasks, removes what it made, and reports which
// assumptions held.
//
//	go run ./shared/internal/smoke --stack NAME
//
// It exits 1 if an assumption that ecsq relies on did not hold, and 2 if it
// could not start, was interrupted or left something behind. "go run" turns both
// into 1, so build it for a script. It cleans up after Ctrl-C too.
//
// Beyond the stack's submit policy, it needs to run, stop, list and describe ECS tasks,
// and to create, tag and remove clusters, task definitions and an SQS queue named
// ecsq-smoke-*. A call that it may not make leaves its assumption untested, and so does
// the one check that needs an instance, without --ec2-cluster.
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/cli/term"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/wire"
	"ecsq/shared/internal/service"
)

const (
	exitUnsafe     = 1
	exitIncomplete = 2
)

const notice = `It launches 7 Fargate tasks of 0.25 vCPU and 512 MiB in the stack's subnets, from
` + image + `, and a few more if assumptions fail. That takes
about 5 minutes and costs about one US cent. Each task ends by itself within 15 minutes.

It sends 3 runs to the stack, one of which fails on purpose. With your credentials it
creates a cluster, a queue and two task definitions named ecsq-smoke-*, and removes them,
also after Ctrl-C. The runs' records and the stack's own busybox definitions stay.`

type options struct {
	stack, ec2Cluster string
	local, yes        bool
}

func main() {
	var o options
	flag.StringVar(&o.stack, "stack", "", "`name` of the deployed stack; the account and Region come from the usual AWS settings")
	flag.BoolVar(&o.local, "local", false, "test \"ecsq local\", at its default address or ECSQ_LOCAL_ENDPOINT")
	flag.StringVar(&o.ec2Cluster, "ec2-cluster", "", "`name` of a cluster with an instance, to be asked twice for a task that can never fit")
	flag.BoolVar(&o.yes, "yes", false, "do not ask before launching")
	flag.Parse()
	namesStack := o.stack != "" || o.local
	if !namesStack || flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "This is ecsq's smoke test. Give --stack NAME, or --local.\n\n%s\n\n", notice)
		flag.PrintDefaults()
		os.Exit(exitIncomplete)
	}
	out := term.New(os.Stdout, os.Getenv)
	stack, err := o.open(context.Background())
	if err == nil {
		err = o.confirm(stack, os.Stdin, out)
	}
	if err != nil {
		term.New(os.Stderr, os.Getenv).Linef("smoke: %v", err)
		os.Exit(exitIncomplete)
	}

	// No signal may cut the cleanup short, not even that of a closed pipe.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	result := newSession(stack, o.ec2Cluster, out).test(ctx)
	result.print(out)
	code := exitCode(result, ctx.Err() != nil)
	stop()
	os.Exit(code)
}

func exitCode(result outcome, interrupted bool) int {
	switch {
	case result.unsafe():
		return exitUnsafe
	case interrupted || len(result.left) > 0:
		return exitIncomplete
	}
	return 0
}

func (o options) open(ctx context.Context) (*service.Service, error) {
	cfg, err := o.config(ctx)
	if err != nil {
		return nil, err
	}
	stack, err := service.Open(ctx, platform.FromConfig(cfg), cmp.Or(o.stack, "ecsq"))
	if err != nil {
		return nil, err
	}
	if stack.Stack.Parameters["Subnets"] == "" {
		return nil, fmt.Errorf("stack %s has no Subnets, which Fargate needs; deploy it with subnets that can reach public.ecr.aws", stack.Stack.Name)
	}
	return stack, nil
}

func (o options) config(ctx context.Context) (aws.Config, error) {
	client := awshttp.NewBuildableClient().WithTimeout(platform.CallTimeout)
	if !o.local {
		cfg, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(client))
		if err == nil && cfg.Region == "" {
			err = errors.New("no AWS Region is set; set AWS_REGION or AWS_PROFILE")
		}
		return cfg, err
	}
	endpoint := cmp.Or(os.Getenv("ECSQ_LOCAL_ENDPOINT"), localaws.DefaultEndpoint)
	hostPort := strings.TrimPrefix(endpoint, "http://")
	address, err := netip.ParseAddrPort(strings.Replace(hostPort, "localhost", "127.0.0.1", 1))
	if err != nil || !address.Addr().IsLoopback() {
		return aws.Config{}, fmt.Errorf("ECSQ_LOCAL_ENDPOINT must be a loopback URL with a port, such as %s", localaws.DefaultEndpoint)
	}
	return aws.Config{
		Region:       wire.Region,
		BaseEndpoint: aws.String("http://" + address.String()),
		Credentials:  aws.AnonymousCredentials{},
		HTTPClient:   client,
	}, nil
}

func (o options) confirm(stack *service.Service, in io.Reader, out *term.Printer) error {
	if o.local {
		out.Linef("Testing the embedded AWS. That is free, and says nothing about the real one.")
		return nil
	}
	out.Linef("Testing %s.", stack.Stack.ARN)
	for line := range strings.SplitSeq("\n"+notice+"\n", "\n") {
		out.Linef("%s", line)
	}
	if o.yes {
		return nil
	}
	out.Linef("Type yes to go on.")
	reply, _ := bufio.NewReader(in).ReadString('\n') // no input is no consent
	if strings.TrimSpace(reply) != "yes" {
		return errors.New("nothing was launched; answer yes, or give --yes")
	}
	return nil
}
