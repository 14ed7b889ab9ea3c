// Command submitter is the Submitter function of template.yaml.
package main

import "ecsq/shared/functions"

func main() { functions.StartSubmitter() }
