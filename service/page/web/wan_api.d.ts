// The answers under /api/v1/wan/, which service/wan/answers.cpp writes.

type WanLink = { circuit: string; from_site: string; to_site: string };
type WanRow = Record<string, string | number | undefined>;

interface WanSeries {
  first: number;
  step_s: number;
  steps: number;
  links: WanLink[];
  link?: WanLink;
  bits_per_second?: number;
  layers: { labels: Record<string, string> | null; bytes: number[] }[];
  switch: (number | null)[];
}

interface WanCoverage {
  sites: string[];
  rows: { from_site: string; to_site: string; bytes: number; coverage?: number }[];
}
