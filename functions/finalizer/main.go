// Command finalizer is the Finalizer function of template.yaml.
package main

import "ecsq/shared/functions"

func main() { functions.StartFinalizer() }
