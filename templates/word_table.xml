{# The table style of report.docx, after the HTML's. #}
<w:style xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" w:type="table" w:customStyle="1" w:styleId="ReportTable">
<w:name w:val="Report Table"/>
<w:basedOn w:val="TableNormal"/>
<w:tblPr>
<w:tblStyleRowBandSize w:val="1"/>
<w:tblBorders><w:bottom w:val="single" w:sz="4" w:space="0" w:color="C5CBD3"/></w:tblBorders>
<w:tblCellMar><w:top w:w="20" w:type="dxa"/><w:left w:w="60" w:type="dxa"/><w:right w:w="60" w:type="dxa"/></w:tblCellMar>
</w:tblPr>
<w:tblStylePr w:type="firstRow">
<w:rPr><w:b/></w:rPr>
<w:tcPr><w:tcBorders><w:bottom w:val="single" w:sz="6" w:space="0" w:color="66707C"/></w:tcBorders><w:vAlign w:val="bottom"/></w:tcPr>
</w:tblStylePr>
<w:tblStylePr w:type="band2Horz"><w:tcPr><w:shd w:val="clear" w:color="auto" w:fill="F3F5F8"/></w:tcPr></w:tblStylePr>
</w:style>
