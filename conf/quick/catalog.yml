panel_files:
  type: beatnull.datasets.PanelFilesDataset
  filepath: .
  panels:
    nci60:
      expression: ${shipped:data/01_raw/nci60/expression.csv.gz}
      response: ${shipped:data/01_raw/nci60/response.csv.gz}
      samples: ${shipped:data/01_raw/nci60/samples.csv}
      unit: pic50
      drug_names: ${shipped:data/01_raw/nci60/drug_names.csv}
      drugs: [63878, 119875]
  metadata: {kedro-viz: {layer: raw}}
