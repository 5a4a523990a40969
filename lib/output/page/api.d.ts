// The JSON that the page is given. The messages are those of proto/profd/v1, in protobuf's mapping.

/** [begin, end), in milliseconds of wall time or in slices. */
type Span = [number, number];
type Measure = 'cpu' | 'waits' | 'wall';

interface HoleJson {
  cause: string;
  start: string;
  end: string;
  cpu?: number;
  count: string;
}

type ColumnName =
  | 'slice_recorded'
  | `function_${'names' | 'binaries' | 'kinds'}`
  | `task_${'pids' | 'tids' | 'threads' | 'processes' | 'scripts' | 'users' | 'cgroups'}`
  | `task_${'containers' | 'container_names' | 'images' | 'pods'}`
  | `task_${'reasons' | 'holders' | 'idle'}`
  | `node_${'caller_distances' | 'functions'}`
  | `entry_${'nodes' | 'tasks' | 'site_distances' | 'files' | 'lines'}`
  | `cell_${'slice_steps' | 'extents' | 'entries' | 'weights' | 'samples'}`;

interface SheetJson extends Partial<Record<ColumnName, string>> {
  coverage: {holes: HoleJson[]; holes_omitted?: number};
  host?: {hostname: string; kernel_release: string; cpus_online: number};
  labels?: Record<string, string>;
  warnings?: string[];
  kept_with?: string;
  event: string;
  clock: boolean;
  sample_weight: number;
  events?: string[];
  resolution?: string;
  from_summaries?: boolean;
  longest_with_stacks?: string;
  start: string;
  end: string;
  step: string;
  slice_vitals?: string[];
  texts?: string[];
  weight_unit?: string;
}

interface FindingJson {
  kind: string;
  start: string;
  end: string;
  baseline_start?: string;
  baseline_end?: string;
  ongoing: boolean;
  summary: string;
  process: string;
  script: string;
  function: string;
  unit: string;
  weight: number;
}

interface ExplainJson {
  findings: FindingJson[];
  findings_omitted: number;
  warnings: string[];
}

interface CaptureJson {
  id: string;
  trigger: string;
  start: string;
  end: string;
  note: string;
  reason: string;
  error: string;
}

/** From client/ui_answers.cc. */
interface HeldJson {
  start: string;
  end: string;
  kept_as: string;
  reboots: string[];
  captures: CaptureJson[];
}

/** From lib/output/html.cc. */
interface AboutJson {
  opening: Measure;
  facts: string[];
  filter: string;
  absent: Partial<Record<Measure, string>>;
  findings: FindingJson[];
  unexplained: string;
}
