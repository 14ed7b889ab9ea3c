package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/spf13/cobra"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/cli/term"
	"ecsq/shared/internal/handlers/finalize"
	"ecsq/shared/internal/handlers/submit"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/localexec"
	"ecsq/shared/internal/local/sandbox"
	"ecsq/shared/internal/local/wire"
	"ecsq/shared/internal/service"
)

// localLatency is far below AWS's, so that trying things out feels quick.
var localLatency = localaws.Latency{Call: time.Millisecond, RunTask: 10 * time.Millisecond, Event: 10 * time.Millisecond, Poller: 5 * time.Millisecond}

type localOptions struct {
	address                  string
	exec, scaling, printLogs bool
	clusters, parameters     []string
	instances, fargateQuota  uint16
	cpu, memory, gpus        uint32
}

func (a *app) localCommand() *cobra.Command {
	var options localOptions
	command := &cobra.Command{
		Use:   "local",
		Short: "Serve an ecsq stack on an embedded AWS, on loopback",
		Long: `Serves a stack with the real handlers on an embedded AWS, for the other commands with --local,
the AWS CLI and any SDK. It keeps everything in memory, until Ctrl-C.

Tasks are simulated: they understand "sleep N", "exit N" and "false", and print nothing.
With --exec a task's command runs as a process of this machine, as you, without its image.`,
		Example: `  ecsq local --exec
  ecsq local --instances 2 --instance-cpu 2048 --cluster gpu=0 --parameter AllowedClusters=default,gpu`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error { return a.serveLocal(command.Context(), &options) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.address, "listen", strings.TrimPrefix(localaws.DefaultEndpoint, "http://"), "loopback address; port 0 picks a free one")
	flags.BoolVar(&options.exec, "exec", false, "run each task's command as a local process")
	flags.StringArrayVar(&options.clusters, "cluster", nil, "a cluster besides \"default\", as `NAME[=INSTANCES]`; repeatable")
	flags.Uint16Var(&options.instances, "instances", 1, "EC2 instances in each cluster, beside Fargate")
	flags.Uint32Var(&options.cpu, "instance-cpu", 4096, "CPU units of each instance")
	flags.Uint32Var(&options.memory, "instance-memory", 16384, "MiB of each instance")
	flags.Uint32Var(&options.gpus, "instance-gpus", 0, "GPUs of each instance")
	flags.Uint16Var(&options.fargateQuota, "fargate-quota", 0, "most Fargate tasks at once; 0 is unlimited")
	flags.BoolVar(&options.scaling, "managed-scaling", false, "give each cluster an Auto Scaling capacity provider as its default; it adds no instance")
	flags.StringArrayVar(&options.parameters, "parameter", nil, "a parameter of the stack, as `KEY=VALUE`; repeatable")
	flags.BoolVar(&options.printLogs, "function-logs", false, "print the functions' log lines")
	return command
}

func (a *app) serveLocal(ctx context.Context, options *localOptions) error {
	// While there are children to end, no signal may end this process: not a
	// second interrupt, nor a closed pipe.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	listener, err := localaws.Listen(options.address)
	if is[*os.SyscallError](err) {
		return fmt.Errorf("%w\nif another `ecsq local` is there, use or stop it; else give --listen 127.0.0.1:0", err)
	} else if err != nil {
		return usagef("--listen: %w", err)
	}
	defer listener.Close()
	endpoint := "http://" + listener.Addr().String()
	world := localaws.New(localaws.Options{
		Seed: rand.Uint64(), Start: time.Now(), Latency: localLatency, Endpoint: endpoint, DiscardFunctionLogs: true,
	})
	defer world.Close()
	code := map[string]localaws.Function{"Submitter": submit.New, "Finalizer": finalize.New}
	if options.printLogs {
		for name, function := range code {
			code[name] = a.logging(name, function)
		}
	}
	box, err := options.deploy(world, a.stack, code)
	if err != nil {
		return usage{err}
	}
	if options.exec {
		runner := localexec.New(ctx, world.Clock, world.Logs.Write)
		defer runner.Close()
		world.ECS.Runner = runner
	}
	a.announce(box, endpoint, options.exec)
	return serve(ctx, world, listener)
}

func serve(ctx context.Context, world *localaws.World, listener net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server := &http.Server{Handler: world.Handler(ctx), ReadHeaderTimeout: callTimeout}
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(listener)
		cancel()
	}()
	world.Clock.Follow(ctx)
	_ = server.Close() // Serve reports what matters
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (o *localOptions) deploy(world *localaws.World, stack string, code map[string]localaws.Function) (*sandbox.Sandbox, error) {
	parameters, err := pairs("--parameter", o.parameters)
	if err != nil {
		return nil, err
	}
	if _, given := parameters["PassableRoles"]; !given {
		parameters["PassableRoles"] = "arn:aws:iam::*:role/*"
	}
	for subnet := range strings.FieldsSeq(strings.ReplaceAll(parameters["Subnets"], ",", " ")) {
		world.AddSubnet(subnet)
	}
	clusters, err := o.instancesByCluster(cmp.Or(parameters["DefaultCluster"], "default"))
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(clusters)) {
		world.ECS.AddCluster(localecs.Cluster{Name: name, ManagedScaling: o.scaling})
		for range clusters[name] {
			world.ECS.AddInstance(name, localecs.Resources{CPU: int(o.cpu), Memory: int(o.memory), GPU: int(o.gpus)})
		}
	}
	world.ECS.FargateQuota, world.ECS.StopDelay = int(o.fargateQuota), 100*time.Millisecond
	return sandbox.DeployCode(world, stack, parameters, code)
}

func (o *localOptions) instancesByCluster(defaultCluster string) (map[string]uint16, error) {
	clusters := map[string]uint16{"default": o.instances, defaultCluster: o.instances}
	if o.instances == 0 && !o.scaling {
		delete(clusters, "default") // as in a new account, until a run needs it
	}
	for _, given := range o.clusters {
		match := clusterFlag.FindStringSubmatch(given)
		if match == nil {
			return nil, fmt.Errorf("--cluster: %q is not a cluster's name, or a name and up to 9999 instances as in gpu=2", given)
		}
		clusters[match[1]] = o.instances
		if count, err := strconv.Atoi(match[2]); err == nil {
			clusters[match[1]] = uint16(count)
		}
	}
	return clusters, nil
}

var clusterFlag = regexp.MustCompile(`^([A-Za-z0-9_-]{1,255})(?:=(\d{1,4}))?$`)

// logging returns a function whose log lines are printed.
func (a *app) logging(name string, function localaws.Function) localaws.Function {
	return func(p platform.Platform) (lambda.Handler, error) {
		p.Log = functionLog{name: name, printer: a.notes}
		return function(p)
	}
}

// functionLog takes whole lines, as the functions write them.
type functionLog struct {
	name    string
	printer *term.Printer
}

func (l functionLog) Write(lines []byte) (int, error) {
	for line := range strings.Lines(string(lines)) {
		l.printer.Linef("%s %s", l.name, strings.TrimSuffix(line, "\n"))
	}
	return len(lines), nil
}

func (a *app) announce(box *sandbox.Sandbox, endpoint string, exec bool) {
	queue := box.Stack.Outputs[service.OutputQueue]
	env := map[string]string{
		"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": wire.Region, "AWS_DEFAULT_REGION": wire.Region,
		"AWS_ACCESS_KEY_ID": dummyKey, "AWS_SECRET_ACCESS_KEY": dummyKey, endpointVariable: endpoint,
	}
	if a.json {
		a.out.JSON(map[string]any{"endpoint": endpoint, "queueUrl": queue, "stack": box.Stack.Name, "outputs": box.Stack.Outputs, "env": env})
		return
	}
	tasks := "are simulated; --exec runs their commands"
	if exec {
		tasks = "run as processes of this machine, as you, without their images"
	}
	a.out.Table([][]term.Cell{
		term.Cells("", "Endpoint", endpoint), term.Cells("", "Queue URL", queue),
		term.Cells("", "Clusters", cmp.Or(strings.Join(box.ECS.ActiveClusters(), ", "), "none yet")), term.Cells("", "Tasks", tasks),
	})
	a.out.Linef("")
	a.out.Linef("For the AWS CLI, boto3 and other SDKs, and for ecsq --local on another port:")
	for _, name := range slices.Sorted(maps.Keys(env)) {
		a.out.Linef("  export %s=%s", name, env[name])
	}
	a.out.Linef("")
	a.out.Linef("Ready. In another terminal, try: ecsq --local run alpine -- echo hello")
}
