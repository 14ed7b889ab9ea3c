package main

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/cli/connect"
	"ecsq/shared/internal/cli/wrap"
	"ecsq/shared/internal/proxy"
	"ecsq/shared/internal/proxy/prefect"
	"ecsq/shared/internal/service"
)

// proxyGCPercent trades processor time, of which a proxy takes little, for a sidecar's memory.
const proxyGCPercent = 30

// pidVariable holds the process id of a proxy in the background.
const pidVariable = "ECSQ_PROXY_PID"

// proxyFlags are the flags that wrap and proxy share.
type proxyFlags struct {
	listen        string
	set           []string
	cancelOnExit  bool
	cleanUpOnExit bool
}

func (f *proxyFlags) addTo(command *cobra.Command) {
	command.Flags().StringArrayVar(&f.set, "set", nil, "one of ecsq's keys for every run, as `KEY=VALUE`; repeatable")
	command.Flags().BoolVar(&f.cancelOnExit, "cancel-on-exit", false, "cancel the runs when this process ends, however it does")
	command.Flags().BoolVar(&f.cleanUpOnExit, "clean-up-on-exit", false,
		"as --cancel-on-exit, then delete the ECS clusters and deregister the definitions made through this process")
}

func (a *app) wrapCommand() *cobra.Command {
	flags := proxyFlags{listen: "127.0.0.1:0"}
	command := &cobra.Command{
		Use:   "wrap [flags] -- COMMAND [ARG...]",
		Short: "Run any ECS client, with its tasks queued by ecsq",
		Long: `Serves ECS's API on loopback, points the command at it, passes signals on and exits with the
command's code. RunTask then waits for room instead of failing.`,
		Example: `  ecsq wrap -- prefect worker start --pool ecs
  ecsq wrap --set maxWait=6h --set retries=2 -- airflow scheduler
  ecsq wrap --clean-up-on-exit -- python dask_script.py`,
		Args: atLeastOne("a command to run, as in: ecsq wrap -- prefect worker start --pool ecs"),
		RunE: func(command *cobra.Command, args []string) error {
			return a.wrap(command.Context(), flags, args)
		},
	}
	command.Flags().SetInterspersed(false) // the command's flags are its own, even without "--"
	flags.addTo(command)
	return command
}

// wrap runs a command beside a proxy, and exits with the command's code.
func (a *app) wrap(ctx context.Context, flags proxyFlags, args []string) error {
	if _, err := exec.LookPath(args[0]); err != nil {
		return service.Usagef("%w", err)
	}
	server, err := a.startProxy(ctx, flags, args)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil { // a signal came before there was a command to take it
		return errors.Join(err, server.Close())
	}
	env := a.clientEnv(ctx, server)
	if a.target.Local {
		maps.Copy(env, connect.LocalEnv(*a.service.AWS.BaseEndpoint))
		env["AWS_EC2_METADATA_DISABLED"] = "true"
	}
	code, err := wrap.Run(args, wrap.Environment(os.Environ(), env, a.target.Local))
	err = errors.Join(err, server.Close())
	if code == 0 {
		return err
	}
	a.fail(err)
	return exitCode(code)
}

func (a *app) proxyCommand() *cobra.Command {
	var flags proxyFlags
	var background bool
	command := &cobra.Command{
		Use:   "proxy",
		Short: "Serve ECS's API on loopback, as wrap does, for a sidecar or a shell",
		Long: `Prints the variables that point an ECS client at it, and serves until a signal comes.

With --background it returns once it serves, and ` + pidVariable + ` is the process to stop.
What it says later goes to standard error if that is a terminal or a file, not if it is a pipe.

The URL holds a secret. For one that stays the same, give --listen and set ` + proxy.SecretVariable + `.`,
		Example: `  eval "$(ecsq proxy --background)"
  ` + proxy.SecretVariable + "=$(openssl rand -hex 16) ecsq proxy --listen 127.0.0.1:4600",
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			if background && !isDetached() {
				return startDetached(command.Context())
			}
			server, err := a.startProxy(command.Context(), flags, nil)
			if err != nil {
				return err
			}
			env := a.clientEnv(command.Context(), server)
			if err := a.printProxy(env, background); err != nil {
				return errors.Join(err, server.Close())
			}
			<-command.Context().Done()
			return server.Close()
		},
	}
	command.Flags().StringVar(&flags.listen, "listen", "127.0.0.1:0", "loopback address; port 0 picks a free one")
	command.Flags().BoolVar(&background, "background", false, "print the variables and return, leaving the proxy running")
	flags.addTo(command)
	return command
}

// printProxy prints a proxy's variables.
func (a *app) printProxy(env map[string]string, background bool) error {
	if background {
		env[pidVariable] = strconv.Itoa(os.Getpid())
	}
	if a.json {
		a.out.JSON(map[string]map[string]string{"env": env})
	} else {
		for _, name := range slices.Sorted(maps.Keys(env)) {
			a.out.Linef("export %s=%s", name, env[name])
		}
	}
	if !background {
		return nil
	}
	if a.out.Err() != nil {
		return errors.New("nobody is there to learn the proxy's URL")
	}
	return releaseOutput()
}

// clientEnv returns the variables with which an SDK uses a proxy.
func (a *app) clientEnv(ctx context.Context, server *proxy.Server) map[string]string {
	env := maps.Clone(server.Env)
	if a.target.Local { // it reads no AWS settings
		return env
	}
	for _, name := range wrap.EndpointConflicts(ctx) {
		env[name] = "false"
		a.notes.Linef("ecsq: setting %s=false for all of the command's AWS clients, as the Go SDK refuses the proxy otherwise; "+
			"the proxy's own calls are unchanged. For boto3, which needs no such help, put `env %[1]s=true` before the command", name)
	}
	return env
}

func (a *app) startProxy(ctx context.Context, flags proxyFlags, wrapped []string) (*proxy.Server, error) {
	keys, err := pairs("--set", flags.set)
	if err != nil {
		return nil, err
	}
	var printing sync.Mutex
	options := proxy.Options{
		Secret:        os.Getenv(proxy.SecretVariable),
		Keys:          keys,
		CancelOnExit:  flags.cancelOnExit || flags.cleanUpOnExit,
		CleanUpOnExit: flags.cleanUpOnExit,
		Notice: func(format string, args ...any) {
			printing.Lock()
			defer printing.Unlock()
			a.notes.Linef("ecsq: "+format, args...)
		},
	}
	if options.CancelOnExit {
		options.Keys = options.Keys.WithLease()
	}
	if err := options.Keys.Check(); err != nil {
		return nil, service.Usagef("--set: %w", err)
	}
	// The command may not be Prefect at all, so its settings stop nothing.
	options.Prefect, err = prefect.Configured(os.Getenv, wrapped)
	if err != nil {
		options.Notice("Prefect may not hear of failed runs: %v", err)
	}
	if err := a.connect(ctx); err != nil {
		return nil, err
	}
	a.note(a.service.EscapedShares(ctx, []string{keys["share"]})...)
	debug.SetGCPercent(proxyGCPercent)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed stderr must not end the proxy
	return proxy.Start(ctx, a.service, flags.listen, options)
}
